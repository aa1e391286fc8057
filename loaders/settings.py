"""The settings of writing and of loading. Each set checks itself when it is made."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from loaders.errors import LoaderError, check_choice, check_flag, checked_float, checked_int
from loaders.transforms.compiler.chains import Transforms, checked_chain

WRITE_MODES = ("jpg", "raw", "smart", "proportion", "original")
ORDERS = ("sequential", "random", "quasi_random")
MAX_THREADS = 512
MAX_SEED = 2**63 - 1


class _Settings:
    def _check_int(self, name: str, low: int, high: int = 2**31, optional: bool = False) -> None:
        value = getattr(self, name)
        value = (
            int(value)
            if isinstance(value, float) and name.endswith("_bytes") and value.is_integer()
            else value
        )
        if not (optional and value is None):
            object.__setattr__(self, name, checked_int(name, value, low, high))


@dataclass(frozen=True)
class WriteSettings(_Settings):
    """How images are stored. `loaders.write` describes each."""

    interpolation: ClassVar[str] = "bicubic"
    write_mode: str = "jpg"
    max_resolution: int | None = None
    max_short_side: int | None = None
    jpeg_quality: int = 90
    compress_probability: float = 0.5
    smart_threshold: int = 256 * 256 * 3
    restart_markers: bool = False
    jpeg_optimize: bool = False

    def __post_init__(self) -> None:
        check_choice("write_mode", self.write_mode, WRITE_MODES)
        self._check_int("jpeg_quality", 1, 100)
        self._check_int("smart_threshold", 0)
        check_flag("jpeg_optimize", self.jpeg_optimize)
        check_flag("restart_markers", self.restart_markers)
        probability = checked_float("compress_probability", self.compress_probability, 0, 1)
        object.__setattr__(self, "compress_probability", probability)
        for cap in ("max_resolution", "max_short_side"):
            self._check_int(cap, 1, optional=True)
            if self.write_mode == "original" and getattr(self, cap) is not None:
                raise LoaderError(
                    f"write_mode='original' keeps each file's bytes, so it takes no {cap}."
                )

    def capped_size(self, height: int, width: int) -> tuple[int, int]:
        long, short = max(height, width), min(height, width)
        scale = min(
            1.0, (self.max_resolution or long) / long, (self.max_short_side or short) / short
        )
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def in_effect(self) -> dict[str, Any]:
        """Only the settings that change what is stored in this mode."""
        used = {
            "jpeg_quality": self.write_mode not in ("raw", "original"),
            "jpeg_optimize": self.write_mode not in ("raw", "original") and self.jpeg_optimize,
            "compress_probability": self.write_mode == "proportion",
            "smart_threshold": self.write_mode == "smart",
            "restart_markers": self.write_mode == "original" and self.restart_markers,
        }
        return {k: v for k, v in asdict(self).items() if v is not None and used.get(k, True)}


@dataclass(frozen=True)
class LoadSettings(_Settings):
    """How batches are made. `loaders.Loader` describes each."""

    batch_size: int = 1
    transforms: Transforms = ()
    fields: Sequence[str] | None = None
    order: str = "sequential"
    seed: int = 0
    drop_last: bool = False
    channels_last: bool = True
    num_workers: int | None = None
    read_concurrency: int | None = None
    batches_ahead: int = 3
    device: Any = "cpu"
    decode: str = "cpu"
    shuffle_bytes: int = 10**9
    os_cache: bool = True

    def __post_init__(self) -> None:
        self._check_int("batch_size", 1)
        self._check_int("seed", 0, MAX_SEED)
        self._check_int("num_workers", 0, MAX_THREADS, optional=True)
        self._check_int("read_concurrency", 1, MAX_THREADS, optional=True)
        self._check_int("batches_ahead", 1, 256)
        check_choice("order", self.order, ORDERS)
        check_choice("decode", self.decode, ("cpu", "gpu"))
        object.__setattr__(self, "device", _device_name(self.device))
        self._check_int("shuffle_bytes", 10**6, 2**60)
        check_flag("os_cache", self.os_cache)
        check_flag("drop_last", self.drop_last)
        check_flag("channels_last", self.channels_last)
        transforms: Transforms
        if isinstance(self.transforms, Mapping):
            transforms = {name: checked_chain(steps) for name, steps in self.transforms.items()}
        else:
            transforms = checked_chain(() if self.transforms is None else self.transforms)
        object.__setattr__(self, "transforms", transforms)
        if self.fields is not None:
            object.__setattr__(self, "fields", checked_field_names(self.fields))


def _device_name(device: Any) -> str:
    name = f"cuda:{device}" if type(device) is int else str(device)
    if not re.fullmatch(r"(cpu|cuda|mps)(:(0|[1-9]\d?))?", name):
        raise LoaderError(f"device must be like 'cpu', 'cuda', 'cuda:1' or 'mps', not {device!r}.")
    return name


def default_readers(num_workers: int, is_remote: bool = False) -> int:
    return max(num_workers, 32 if is_remote else 8)


def checked_field_names(names: Any) -> tuple[str, ...]:
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise LoaderError(f"fields must be a list of names, such as ['image'], not {names!r}.")
    if len(set(names)) < len(names):
        raise LoaderError(f"fields names a field twice: {names!r}.")
    return tuple(names)
