"""Which settings to try: the user's lists, or a default from the data and the machine."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from loaders import LoaderError, config
from loaders.errors import did_you_mean
from loaders.introspection import check_device
from loaders.settings import (
    CAPS,
    KNOBS,
    LOAD_KNOBS,
    WRITE_KNOBS,
    WRITE_SETTINGS,
    WriteSettings,
    default_batches_ahead,
    default_readers,
)
from workbench.results.study import Survey

Grid = dict[str, list[Any]]
"""The values to try, by the name of the knob."""

WRITE_AXES = tuple(WRITE_SETTINGS)
LOAD_AXES = tuple(LOAD_KNOBS)
THREAD_KNOBS = ("read_concurrency", "batches_ahead")
"""The knobs that do nothing in a loader without workers."""
RASTER_MODES = ("raw", "original")
DEFAULT_BATCH_SIZE: int = LOAD_KNOBS["batch_size"].sweep_default
_MAX_COMBINATIONS = 2000
_JPEG_BLOCK_PX = 8
_USUAL_CAP_RATIO = 320 / 224
_CAP_RATIOS = (256 / 224, _USUAL_CAP_RATIO, 2, 640 / 224, 4)
"""The caps of the default grid, as multiples of the crop's size.

At the last, even the smallest box of a usual RandomResizedCrop has as many pixels as the crop.
"""
_MAX_LOW_QUALITY_CAPS = 3
_MIN_SHRINK_RATIO = 1.05
"""A cap that shrinks the usual image by less than this is not worth a variant."""
_MAX_UNCAPPED_RATIO = 4.2
"""Images that are more than this many times the crop's size are tried only with a cap."""
_WORDS = {"none": None, "true": True, "false": False}


def short_side_for(crop: int, ratio: float = _USUAL_CAP_RATIO) -> int:
    """Returns a cap that leaves a random crop some room, in whole JPEG blocks."""
    return max(round(crop * ratio / _JPEG_BLOCK_PX), 1) * _JPEG_BLOCK_PX


def parse_values(setting: str, text: str) -> list[Any]:
    """Reads a knob's values as a person types them: "75, 90", "jpg raw", or "256; none".

    `checked_grid` checks the values themselves.
    """
    if setting in CAPS:  # No image is stored at under 10 px, so "1,280" is one number.
        text = re.sub(r"(?<![\d.])(\d),(\d{3})(?!\d)", r"\1\2", text)
    if re.search(r"(^|[^\d.])\d{1,3},0\d\d", text):
        raise LoaderError(
            f"In {setting}, {text!r} has a comma inside a number. Commas separate the values, "
            "so write the number without one."
        )
    return [_parse_value(word) for word in re.findall(r"[^\s,;]+", text.lower())]


def _parse_value(word: str) -> Any:
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return number_type(word)
    return _WORDS.get(word, word)


def checked_grid(given: Mapping[str, Any]) -> Grid:
    """Turns each knob's value or values into a checked list. Knobs that are None are left out."""
    grid = {}
    for name, values in given.items():
        if values is None:
            continue
        if name not in KNOBS:
            raise LoaderError(f"{name} cannot be swept. {did_you_mean(name, KNOBS)}")
        grid[name] = [KNOBS[name].checked(value) for value in _as_list(values)]
        if not grid[name]:
            raise LoaderError(f"{name} has no values. Leave it out to get the default.")
    if math.prod(len(values) for values in grid.values()) > _MAX_COMBINATIONS:
        raise LoaderError(
            f"That grid has over {_MAX_COMBINATIONS:,} combinations. Shorten its lists."
        )
    return grid


def checked_storage(storage: Any) -> list[dict[str, Any]]:
    """Turns a dict of `loaders.write`'s keywords, or a list of those, into settings in effect."""
    given = [storage] if isinstance(storage, Mapping) else storage
    if not (isinstance(given, Sequence) and given and all(isinstance(w, Mapping) for w in given)):
        raise LoaderError(
            "storage must be a list of dicts of loaders.write's keywords, such as "
            f"[{{'jpeg_quality': 75, 'max_short_side': 256}}], not {storage!r:.60}."
        )
    if len(given) > _MAX_COMBINATIONS:
        raise LoaderError(f"storage has over {_MAX_COMBINATIONS:,} entries. Shorten it.")
    return distinct([config.with_overrides(WriteSettings(), w).in_effect() for w in given])


def in_effect(values: Mapping[str, Any]) -> dict[str, Any]:
    """Makes a way of storing of those values that apply to their `write_mode`."""
    mode = values["write_mode"]
    applicable = {name: v for name, v in values.items() if mode in WRITE_KNOBS[name].modes}
    return WriteSettings(**applicable).in_effect()


def _as_list(values: Any) -> list[Any]:
    """Lists a value or an iterable. It stops just past the limit, as one may be endless."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(itertools.islice(values, _MAX_COMBINATIONS + 1))


def write_variants(
    grid: Grid, survey: Survey, crop: int, may_cap: bool = True
) -> list[dict[str, Any]]:
    """Lists the distinct ways of storing to try, each as the settings that are in effect.

    If the grid has no storage setting, they are chosen from the data and the crop's size.
    """
    return given_variants(grid) or _in_effect_once(_default_variants(survey, crop, may_cap))


def given_variants(grid: Grid) -> list[dict[str, Any]]:
    """Lists the ways of storing that the grid's own settings make. It may have none."""
    axes = {name: grid[name] for name in WRITE_KNOBS if name in grid}
    if not axes:
        return []
    return _in_effect_once(_combinations({"write_mode": _implied_modes(axes)} | axes))


def _in_effect_once(combinations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return distinct([in_effect(values) for values in combinations])


def _implied_modes(knobs: Iterable[str]) -> list[str]:
    """Returns the write modes to try if none is given: those that the knobs need to take effect."""
    needed = [
        mode
        for name in knobs
        for mode in WRITE_KNOBS[name].modes
        if WriteSettings.write_mode not in WRITE_KNOBS[name].modes
    ]
    return needed or [WriteSettings.write_mode]


def _default_variants(survey: Survey, crop: int, may_cap: bool) -> list[dict[str, Any]]:
    # Copying the files into one is worth trying only if they are files.
    originals = [] if survey.formats.keys() & {"raw", "decoded"} else [{"write_mode": "original"}]
    if survey.raster_dtype:
        return [{"write_mode": "raw"}, *originals]
    usual_short_side = np.percentile(np.min(survey.sizes, axis=1), 75)
    offered = [short_side_for(crop, ratio) for ratio in _CAP_RATIOS] if may_cap else []
    caps: list[int | None] = [cap for cap in offered if cap < usual_short_side / _MIN_SHRINK_RATIO]
    if usual_short_side <= _MAX_UNCAPPED_RATIO * crop:
        caps.append(None)
    jpeg_caps = caps or [None]
    # Of many caps, only the higher ones leave a middling quality any chance to be faithful.
    low_quality_caps = jpeg_caps[-_MAX_LOW_QUALITY_CAPS:]
    variants = [
        {"write_mode": "jpg", "jpeg_quality": quality, "max_short_side": cap}
        for quality, its_caps in ((75, low_quality_caps), (90, jpeg_caps))
        for cap in its_caps
    ]
    # Saturated colours can keep all of those under the fidelity floor, so one has full colour.
    if survey.channels == 3:
        variants.append(
            {"write_mode": "jpg", "jpeg_subsampling": "4:4:4", "max_short_side": jpeg_caps[-1]}
        )
    variants += _combinations({"write_mode": ["raw"], "max_short_side": caps[:2]})
    return variants + originals


def check_keeps_rasters(writes: list[dict[str, Any]]) -> None:
    """Refuses any way of storing that is meant to change pixels."""
    for write in writes:
        if write["write_mode"] not in RASTER_MODES or len(write) > 1:
            raise LoaderError(
                "The images are a Raster, which is stored exactly. So write_mode can be 'raw' or "
                f"'original', with no other setting, and not {write}."
            )


def load_variants(
    grid: Grid, cores: int, read_concurrency: list[int | None]
) -> list[dict[str, Any]]:
    """Lists the distinct loader settings to try with each way of storing.

    `cores` are those of one rank. `read_concurrency` is tried if the grid has none.
    """
    axes = _load_axes(grid, cores, read_concurrency)
    most_workers = max(cores if workers is None else workers for workers in axes["num_workers"])
    variants = []
    for load in _combinations(axes):
        if load["num_workers"] is None:
            load["num_workers"] = cores
        for name, default in thread_defaults(load, most_workers).items():
            if load[name] is None:
                load[name] = default
        check_device(load.get("device", "cpu"), load.get("decode") == "gpu")
        if not load["num_workers"]:
            load |= dict.fromkeys(THREAD_KNOBS, 1)
        variants.append(load)
    return distinct(variants)


def thread_defaults(load: dict[str, Any], most_workers: int) -> dict[str, int]:
    """Gives the values that THREAD_KNOBS have in a load whose grid leaves them open."""
    return {
        "read_concurrency": default_readers(load["num_workers"]),
        # One value for all loads, so that only the workers differ.
        "batches_ahead": default_batches_ahead(most_workers, load["batch_size"]),
    }


def _load_axes(grid: Grid, cores: int, read_concurrency: list[int | None]) -> Grid:
    """Returns the user's lists of loader settings, completed by the defaults for this machine."""
    axes: Grid = {
        name: [knob.sweep_default]
        for name, knob in LOAD_KNOBS.items()
        if knob.sweep_default is not None
    }
    axes["num_workers"] = sorted({max(cores // divisor, 1) for divisor in (1, 2, 4)})
    axes["read_concurrency"] = read_concurrency
    axes["batches_ahead"] = [None]
    if "gpu" in grid.get("decode", ()):
        axes["device"] = ["cuda"]
    axes |= grid
    if axes.get("device") == ["cpu"] and "decode" not in axes:
        del axes["device"]  # So that the config leaves the device to the training script.
    return {name: axes[name] for name in LOAD_KNOBS if name in axes}


def _combinations(axes: Grid) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def distinct(variants: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drops the settings that repeat earlier ones."""
    return list({tuple(variant.items()): variant for variant in variants}.values())
