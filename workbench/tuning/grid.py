"""Which settings to try: the user's lists, or a default from the data and the machine."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from loaders import LoaderError
from loaders.config import with_overrides
from loaders.imaging import can_add_markers
from loaders.introspection import check_device
from loaders.settings import LoadSettings, WriteSettings, default_readers
from workbench.results.study import Survey

WRITE_AXES = tuple(vars(WriteSettings()))
LOAD_AXES = (
    "num_workers",
    "read_concurrency",
    "batch_size",
    "batches_ahead",
    "order",
    "device",
    "decode",
)
DEFAULT_BATCH_SIZE = 64
CAPS = ("max_resolution", "max_short_side")
_MOST_CANDIDATES = 2000
Grid = dict[str, list[Any]]


def short_side_for(crop: int, room: float = 320 / 224) -> int:
    """A cap that leaves a random crop some room, in whole JPEG blocks."""
    return max(round(crop * room / 8), 1) * 8


def parse_values(setting: str, text: str) -> list[Any]:
    """Values as a person types them: "75, 90", "jpg raw", or "256; none"."""
    if re.search(r"(^|[^\d.])\d{1,3},0\d\d", text):
        raise LoaderError(
            f"In {setting}, {text!r} has a comma inside a number. Commas part the values."
        )

    def value(word: str) -> Any:
        for kind in (int, float):
            with contextlib.suppress(ValueError):
                return kind(word)
        return {"none": None, "true": True, "false": False}.get(word, word)

    return [value(word) for word in re.findall(r"[^\s,;]+", text.lower())]


def checked_grid(given: Mapping[str, Any]) -> Grid:
    """Lists by setting, without those that were left unset."""
    grid = {}
    for name, values in given.items():
        if values is None:
            continue
        values = values.tolist() if isinstance(values, np.ndarray) else values
        is_single = isinstance(values, str) or not isinstance(values, Iterable)
        grid[name] = [values] if is_single else [*itertools.islice(values, _MOST_CANDIDATES + 1)]
        if not grid[name]:
            raise LoaderError(f"{name} has no values. Leave it out to get the default.")
        defaults: Any = WriteSettings() if name in WRITE_AXES else LoadSettings()
        grid[name] = [
            getattr(with_overrides(defaults, {name: value}), name) for value in grid[name]
        ]
    if np.prod([len(values) for values in grid.values()], dtype=float) > _MOST_CANDIDATES:
        raise LoaderError(
            f"That grid has over {_MOST_CANDIDATES:,} combinations. Shorten its lists."
        )
    return grid


def write_variants(
    grid: Grid, survey: Survey, crop: int, may_cap: bool = True
) -> list[dict[str, Any]]:
    axes = {name: values for name, values in grid.items() if name in WRITE_AXES}
    needs = {
        "compress_probability": "proportion",
        "smart_threshold": "smart",
        "restart_markers": "original",
    }
    if "write_mode" not in axes and axes.keys() & needs.keys():
        axes = {"write_mode": [mode for name, mode in needs.items() if name in axes]} | axes
    variants = []
    for settings in _product(axes) if axes else _default_variants(survey, crop, may_cap):
        if settings.get("write_mode") == "original":
            settings = {name: value for name, value in settings.items() if name not in CAPS}
        variants.append(WriteSettings(**settings).in_effect())
    return _distinct(variants)


def load_variants(
    grid: Grid, cores: int, read_concurrency: list[int | None]
) -> list[dict[str, Any]]:
    workers = sorted({max(cores // share, 1) for share in (1, 2, 4)})
    defaults: Grid = {
        "num_workers": workers,
        "read_concurrency": read_concurrency,
        "batch_size": [DEFAULT_BATCH_SIZE],
        "batches_ahead": [LoadSettings.batches_ahead],
        "order": ["random"],
    }
    # Where there is a GPU, training will load to it, and either side can decode.
    has_nvidia = torch.cuda.is_available() and not torch.version.hip
    devices = grid.get("device", ["cuda" if torch.cuda.is_available() else "cpu"])
    if devices != ["cpu"] or "decode" in grid:
        can_decode = has_nvidia and all(device.startswith("cuda") for device in devices)
        defaults |= {"device": devices, "decode": ["cpu", "gpu"] if can_decode else ["cpu"]}
    variants = []
    for load in _product({name: grid.get(name, values) for name, values in defaults.items()}):
        load["num_workers"] = cores if load["num_workers"] is None else load["num_workers"]
        load["read_concurrency"] = load["read_concurrency"] or default_readers(load["num_workers"])
        check_device(load.get("device", "cpu"), load.get("decode") == "gpu")
        if not load["num_workers"]:  # Without threads these do nothing.
            load |= {"read_concurrency": 1, "batches_ahead": 1}
        variants.append(load)
    return _distinct(variants)


def _default_variants(survey: Survey, crop: int, may_cap: bool) -> list[dict[str, Any]]:
    usual_short_side = np.percentile(np.min(survey.sizes, axis=1), 75)
    caps = [short_side_for(crop, room) for room in (256 / 224, 320 / 224, 2)] if may_cap else []
    caps_that_act: list[int | None] = [cap for cap in caps if cap < usual_short_side / 1.05]
    if usual_short_side <= 3 * crop:
        caps_that_act.append(None)
    variants = _product(
        {"write_mode": ["jpg"], "jpeg_quality": [75, 90], "max_short_side": caps_that_act or [None]}
    )
    variants += _product({"write_mode": ["raw"], "max_short_side": caps_that_act[:2]})
    # Copying the files into one is worth trying only if they are files.
    if not survey.formats.keys() & {"raw", "decoded"}:
        variants += [{"write_mode": "original"}]
        if "JPEG" in survey.formats and can_add_markers():
            variants += [{"write_mode": "original", "restart_markers": True}]
    return variants


def _product(axes: Grid) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _distinct(variants: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({tuple(variant.items()): variant for variant in variants}.values())
