"""The settings that say how a Loader makes batches."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from loaders.errors import LoaderError, checked_int
from loaders.settings.declaring import (
    LoadKnob,
    Setting,
    byte_count,
    check_fields,
    declarations_of,
    flag,
    number_between,
    one_of,
    optional,
    ordered,
    whole_number,
)
from loaders.transforms.compiler.checking import Transforms, checked_chain

ORDERS = ("sequential", "random", "quasi_random")
MAX_THREADS = 512
MAX_SEED = 2**63 - 1
_MAX_BUCKETS = 1024
_MAX_BUCKET_SIDE = 32768
_MIN_DEFAULT_BATCHES_AHEAD = 3
_MAX_BATCHES_AHEAD = 256
_IMAGES_AHEAD_PER_WORKER = 64
"""A worker gets through these in about the time that a 12-megapixel JPEG takes."""
_MIN_LOCAL_READERS = 8
_MIN_REMOTE_READERS = 32


def _device(name: str, device: Any) -> str:
    text = f"cuda:{device}" if type(device) is int else str(device)
    if not re.fullmatch(r"(cpu|cuda|mps)(:(0|[1-9]\d?))?", text):
        raise LoaderError(f"{name} must be like 'cpu', 'cuda', 'cuda:1' or 'mps', not {device!r}.")
    return text


def _transforms(_: str, transforms: Any) -> Transforms:
    if isinstance(transforms, Mapping):
        return {field: checked_chain(chain) for field, chain in transforms.items()}
    return checked_chain(() if transforms is None else transforms)


def _function(name: str, function: Any) -> Any:
    if not callable(function):
        raise LoaderError(f"{name} must be a function, given in Python, not {function!r:.60}.")
    return function


def _buckets(name: str, given: Any) -> tuple[tuple[int, int], ...]:
    try:
        pairs = [(height, width) for height, width in itertools.islice(given, _MAX_BUCKETS + 1)]
    except (TypeError, ValueError):
        pairs = []
    if not 0 < len(pairs) <= _MAX_BUCKETS:
        raise LoaderError(
            f"{name} must be a list of up to {_MAX_BUCKETS:,} pairs of height and width, such as "
            f"[(512, 512), (448, 576), (576, 448)], not {given!r:.60}."
        )
    by_ratio: dict[float, tuple[int, int]] = {}
    for pair in pairs:
        height, width = (checked_int(f"A side in {name}", n, 1, _MAX_BUCKET_SIDE) for n in pair)
        if (other := by_ratio.setdefault(height / width, (height, width))) != (height, width):
            raise LoaderError(
                f"The {name} {other} and {(height, width)} have the same aspect ratio, so one of "
                "them would get no samples."
            )
    return tuple(by_ratio.values())


def checked_field_names(names: Any) -> tuple[str, ...]:
    """Checks the argument `fields` of a Loader or a Dataset."""
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise LoaderError(f"fields must be a list of names, such as ['image'], not {names!r}.")
    if len(set(names)) < len(names):
        raise LoaderError(f"fields names a field twice: {names!r}.")
    return tuple(names)


@dataclass(frozen=True)
class LoadSettings:
    """How batches are made. `loaders.Loader` describes each setting."""

    batch_size: int = LoadKnob(
        default=1,
        check=whole_number(1),
        help="Samples per batch.",
        label="Batch size",
        example="64",
        section="job",
        sweep_default=64,
    ).field()
    transforms: Transforms = Setting(  # noqa: RUF009
        default=(),
        check=_transforms,
        help="A list for the image, or a dict of lists by field.",
    ).field()
    fields: Sequence[str] | None = Setting(
        default=None,
        check=optional(lambda _, names: checked_field_names(names)),
        help="The entries of the batch.",
    ).field()
    order: str = LoadKnob(
        default="sequential",
        check=one_of(ORDERS),
        help="sequential, random or quasi_random.",
        label="Order",
        example="random, sequential",
        sweep_default="random",
    ).field()
    seed: int = Setting(
        default=0,
        check=whole_number(0, MAX_SEED),
        help="Decides the order and every random transform.",
    ).field()
    drop_last: bool = Setting(
        default=False,
        check=flag,
        help="Leave out a last batch that is short.",
    ).field()
    channels_last: bool = Setting(
        default=True,
        check=flag,
        help="Keep each pixel's channels together in memory.",
    ).field()
    num_workers: int | None = LoadKnob(
        default=None,
        check=optional(whole_number(0, MAX_THREADS)),
        help="Threads that decode and transform.",
        label="Workers",
        example="2, 4",
        section="main",
    ).field()
    read_concurrency: int | None = LoadKnob(
        default=None,
        check=optional(whole_number(1, MAX_THREADS)),
        help="Threads that read.",
        label="Concurrent reads",
        example="8, 32",
    ).field()
    batches_ahead: int | None = LoadKnob(
        default=None,
        check=optional(whole_number(1, _MAX_BATCHES_AHEAD)),
        help="How many batches are prepared in advance.",
        label="Batches ahead",
        example="3, 6",
    ).field()
    device: Any = LoadKnob(  # noqa: RUF009
        default="cpu",
        check=_device,
        help="Such as cuda.",
        label="Device",
        example="cuda",
    ).field()
    decode: str = LoadKnob(
        default="cpu",
        check=one_of(("cpu", "gpu")),
        help="cpu or gpu.",
        label="Decode on",
        example="cpu, gpu",
    ).field()
    shuffle_bytes: int = Setting(
        default=10**9,
        check=byte_count(10**6, 2**60),
        help="The memory in which quasi_random order mixes samples.",
    ).field()
    os_cache: bool = Setting(
        default=True,
        check=flag,
        help="Leave what is read in the page cache.",
    ).field()
    entry_index_bytes: int = Setting(
        default=10**9,
        check=byte_count(0, 2**60),
        help="The most memory for the entry indexes of JPEGs without restart markers.",
    ).field()
    on_error: str = Setting(
        default="raise",
        check=one_of(("raise", "skip")),
        help="raise, or skip to leave out bad samples.",
    ).field()
    max_skipped_share: float = Setting(
        default=0.1,
        check=number_between(0, 1),
        help="The most of an epoch's samples that may be skipped.",
    ).field()
    head_start: bool = Setting(
        default=True,
        check=flag,
        help="Prepare the next epoch's first batches as this one ends.",
    ).field()
    collate_fn: Callable[[list[Any]], Any] | None = Setting(  # noqa: RUF009
        default=None,
        check=optional(_function),
        help="A function that makes a batch of a list of samples.",
    ).field()
    ragged: bool = Setting(
        default=False,
        check=flag,
        help="Give images and masks as lists, each at its own size.",
    ).field()
    buckets: tuple[tuple[int, int], ...] | None = Setting(
        default=None,
        check=optional(_buckets),
        help="The heights and widths that a batch may have.",
    ).field()

    @property
    def takes_samples_apart(self) -> bool:
        """Whether a batch's images are handed on one by one, so that their sizes may differ."""
        return self.ragged or self.collate_fn is not None

    def __post_init__(self) -> None:
        check_fields(self, LOAD_SETTINGS)


LOAD_SETTINGS = declarations_of(LoadSettings, Setting)
"""The declarations by name, in the order of the fields."""
LOAD_KNOBS = ordered(
    {name: setting for name, setting in LOAD_SETTINGS.items() if isinstance(setting, LoadKnob)},
    first=["num_workers", "read_concurrency", "batch_size", "batches_ahead"],
)
"""The Loader's settings that can be swept, in the order in which they are offered and combined."""


def default_readers(num_workers: int, is_remote: bool = False) -> int:
    """Returns the `read_concurrency` that a Loader uses if it is given none."""
    return max(num_workers, _MIN_REMOTE_READERS if is_remote else _MIN_LOCAL_READERS)


def default_batches_ahead(num_workers: int, batch_size: int) -> int:
    """Returns the `batches_ahead` that a Loader uses if it is given none.

    Batches are given in order, so one slow file stops all workers once they have finished the rest.
    """
    wanted = min(math.ceil(num_workers * _IMAGES_AHEAD_PER_WORKER / batch_size), num_workers)
    return min(max(wanted, _MIN_DEFAULT_BATCHES_AHEAD), _MAX_BATCHES_AHEAD)
