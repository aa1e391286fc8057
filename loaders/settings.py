"""The settings of writing and of loading, each declared once.

A field's declaration holds its default, its check and its help text. A knob is a setting that the
workbench can sweep. The sweep's axes, the command's options, the widget's boxes and the names of
variants are all derived from the declarations.
"""

import dataclasses
import re
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from loaders.errors import LoaderError, check_choice, check_flag, checked_float, checked_int
from loaders.transforms.compiler.checking import Transforms, checked_chain

WRITE_MODES = ("jpg", "raw", "smart", "proportion", "original")
_JPEG_MODES = ("jpg", "smart", "proportion")
_RESIZING_MODES = ("jpg", "raw", "smart", "proportion")
ORDERS = ("sequential", "random", "quasi_random")
CAPS = ("max_resolution", "max_short_side")
MAX_THREADS = 512
MAX_SEED = 2**63 - 1
_MIN_LOCAL_READERS = 8
_MIN_REMOTE_READERS = 32

Check = Callable[[str, Any], Any]
"""Takes a setting's name and a value. Returns the value to keep, or raises a LoaderError."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The declaration of a setting. One that is not a `Knob` cannot be swept."""

    default: Any
    check: Check
    help: str
    name: str = ""
    """Filled in from the field."""
    value_type: type = str
    """What one value is read as from text: bool, int, float or str. Filled in from the field."""

    def field(self) -> Any:
        """Makes the dataclass field that carries this declaration."""
        return dataclasses.field(default=self.default, metadata={"declaration": self})

    def checked(self, value: Any) -> Any:
        """Returns the value in the form that is kept, or raises a LoaderError."""
        return self.check(self.name, value)


@dataclass(frozen=True, kw_only=True)
class Knob(Setting):
    """The declaration of a setting that can be swept."""

    label: str
    example: str
    """Values to try, as a person would type them."""
    section: Literal["job", "main", "more"] = "more"
    """The group of the widget's boxes that it is in."""


@dataclass(frozen=True, kw_only=True)
class LoadKnob(Knob):
    """The declaration of a Loader's setting that can be swept."""

    sweep_default: Any = None
    """What a sweep tries if it is given no values. None leaves that to the grid or the Loader."""


@dataclass(frozen=True, kw_only=True)
class WriteKnob(Knob):
    """The declaration of a storage setting. Every storage setting can be swept."""

    modes: Collection[str]
    """The write modes in which it changes what is stored."""
    short_form: str
    """A format string for its part of a variant's name. Plain words do for a flag that is off by
    default."""
    is_named_at_default: bool = False
    """Whether files, configs and names state it even at its default. No new setting may, because
    those that users have stored do not state it."""

    def __post_init__(self) -> None:
        # Otherwise variants that differ only in this setting would get one name.
        if self.default is not False and "{" not in self.short_form:
            raise TypeError(f"The short_form of {self.label!r} must show the value, with {{}}.")


def _whole_number(low: int, high: int = 2**31) -> Check:
    return lambda name, value: checked_int(name, value, low, high)


def _number(low: float, high: float) -> Check:
    return lambda name, value: checked_float(name, value, low, high)


def _byte_count(low: int, high: int) -> Check:
    """Makes a check for a whole number that may be written as a float, such as 2e9."""

    def check(name: str, value: Any) -> int:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return checked_int(name, value, low, high)

    return check


def _one_of(choices: Collection[str]) -> Check:
    def check(name: str, value: Any) -> Any:
        check_choice(name, value, choices)
        return value

    return check


def _optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _flag(name: str, value: Any) -> Any:
    check_flag(name, value)
    return value


def _device(name: str, device: Any) -> str:
    text = f"cuda:{device}" if type(device) is int else str(device)
    if not re.fullmatch(r"(cpu|cuda|mps)(:(0|[1-9]\d?))?", text):
        raise LoaderError(f"{name} must be like 'cpu', 'cuda', 'cuda:1' or 'mps', not {device!r}.")
    return text


def _transforms(_: str, transforms: Any) -> Transforms:
    if isinstance(transforms, Mapping):
        return {field: checked_chain(chain) for field, chain in transforms.items()}
    return checked_chain(() if transforms is None else transforms)


def checked_field_names(names: Any) -> tuple[str, ...]:
    """Checks the argument `fields` of a Loader or a Dataset."""
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise LoaderError(f"fields must be a list of names, such as ['image'], not {names!r}.")
    if len(set(names)) < len(names):
        raise LoaderError(f"fields names a field twice: {names!r}.")
    return tuple(names)


def _check_fields(settings: object, declarations: Mapping[str, Setting]) -> None:
    """Replaces each value of a frozen dataclass by its checked form."""
    for name, setting in declarations.items():
        object.__setattr__(settings, name, setting.checked(getattr(settings, name)))


@dataclass(frozen=True)
class WriteSettings:
    """How images are stored. `loaders.write` describes each setting."""

    interpolation: ClassVar[str] = "bicubic"

    write_mode: str = WriteKnob(
        default="jpg",
        check=_one_of(WRITE_MODES),
        help="jpg, raw, smart, proportion or original.",
        label="Write modes",
        example="jpg, raw, original",
        section="main",
        modes=WRITE_MODES,
        short_form="{}",
        is_named_at_default=True,
    ).field()
    max_resolution: int | None = WriteKnob(
        default=None,
        check=_optional(_whole_number(1)),
        help="A cap on the longer side.",
        label="Longer side cap",
        example="400, 500",
        modes=_RESIZING_MODES,
        short_form="long {}",
    ).field()
    max_short_side: int | None = WriteKnob(
        default=None,
        check=_optional(_whole_number(1)),
        help="A cap on the shorter side.",
        label="Shorter side cap",
        example="256, 320, none",
        section="main",
        modes=_RESIZING_MODES,
        short_form="short {}",
    ).field()
    jpeg_quality: int = WriteKnob(
        default=90,
        check=_whole_number(1, 100),
        help="From 1 to 100.",
        label="JPEG quality",
        example="75, 90",
        section="main",
        modes=_JPEG_MODES,
        short_form="q{}",
        is_named_at_default=True,
    ).field()
    compress_probability: float = WriteKnob(
        default=0.5,
        check=_number(0, 1),
        help="The share stored as JPEG in proportion mode.",
        label="Share as JPEG",
        example="0.5, 0.9",
        modes=["proportion"],
        short_form="{:.0%} jpg",
        is_named_at_default=True,
    ).field()
    smart_threshold: int = WriteKnob(
        default=256 * 256 * 3,
        check=_whole_number(0),
        help="Smart mode stores images of more raw bytes than this as JPEG.",
        label="Smart threshold",
        example="200000",
        modes=["smart"],
        short_form="over {:,} B",
        is_named_at_default=True,
    ).field()
    restart_markers: bool = WriteKnob(
        default=False,
        check=_flag,
        help="Add them in original mode.",
        label="Restart markers",
        example="true, false",
        modes=["original"],
        short_form="with markers",
    ).field()
    jpeg_optimize: bool = WriteKnob(
        default=False,
        check=_flag,
        help="Smaller, and slower to write.",
        label="Optimise JPEGs",
        example="true, false",
        modes=_JPEG_MODES,
        short_form="optimised",
    ).field()

    def __post_init__(self) -> None:
        _check_fields(self, WRITE_SETTINGS)
        for cap in CAPS:
            if self.write_mode not in WRITE_SETTINGS[cap].modes and getattr(self, cap) is not None:
                raise LoaderError(
                    f"write_mode={self.write_mode!r} keeps each file's bytes, so it takes no {cap}."
                )

    def capped_size(self, height: int, width: int) -> tuple[int, int]:
        """Returns the height and width at which an image of this size is stored."""
        long_side = max(height, width)
        short_side = min(height, width)
        long_scale = (self.max_resolution or long_side) / long_side
        short_scale = (self.max_short_side or short_side) / short_side
        scale = min(1.0, long_scale, short_scale)
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def in_effect(self) -> dict[str, Any]:
        """Returns the settings that describe what is stored in this write mode."""
        values = {}
        for name, setting in WRITE_SETTINGS.items():
            value = getattr(self, name)
            is_named = setting.is_named_at_default or value != setting.default
            if self.write_mode in setting.modes and is_named:
                values[name] = value
        return values


@dataclass(frozen=True)
class LoadSettings:
    """How batches are made. `loaders.Loader` describes each setting."""

    batch_size: int = LoadKnob(
        default=1,
        check=_whole_number(1),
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
        check=_optional(lambda _, names: checked_field_names(names)),
        help="The entries of the batch.",
    ).field()
    order: str = LoadKnob(
        default="sequential",
        check=_one_of(ORDERS),
        help="sequential, random or quasi_random.",
        label="Order",
        example="random, sequential",
        sweep_default="random",
    ).field()
    seed: int = Setting(
        default=0,
        check=_whole_number(0, MAX_SEED),
        help="Decides the order and every random transform.",
    ).field()
    drop_last: bool = Setting(
        default=False,
        check=_flag,
        help="Leave out a last batch that is short.",
    ).field()
    channels_last: bool = Setting(
        default=True,
        check=_flag,
        help="Keep each pixel's channels together in memory.",
    ).field()
    num_workers: int | None = LoadKnob(
        default=None,
        check=_optional(_whole_number(0, MAX_THREADS)),
        help="Threads that decode and transform.",
        label="Workers",
        example="2, 4",
        section="main",
    ).field()
    read_concurrency: int | None = LoadKnob(
        default=None,
        check=_optional(_whole_number(1, MAX_THREADS)),
        help="Threads that read.",
        label="Concurrent reads",
        example="8, 32",
    ).field()
    batches_ahead: int = LoadKnob(
        default=3,
        check=_whole_number(1, 256),
        help="How many batches are prepared in advance.",
        label="Batches ahead",
        example="3, 6",
        sweep_default=3,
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
        check=_one_of(("cpu", "gpu")),
        help="cpu or gpu.",
        label="Decode on",
        example="cpu, gpu",
    ).field()
    shuffle_bytes: int = Setting(
        default=10**9,
        check=_byte_count(10**6, 2**60),
        help="The memory in which quasi_random order mixes samples.",
    ).field()
    os_cache: bool = Setting(
        default=True,
        check=_flag,
        help="Leave what is read in the page cache.",
    ).field()

    def __post_init__(self) -> None:
        _check_fields(self, LOAD_SETTINGS)


_Declaration = TypeVar("_Declaration", bound=Setting)


def _declarations(settings_class: type, kind: type[_Declaration]) -> dict[str, _Declaration]:
    """Collects the declaration of each field, with the field's name and type filled in."""
    declarations = {}
    for field in dataclasses.fields(settings_class):
        declared = field.metadata.get("declaration")
        if not isinstance(declared, kind):
            raise TypeError(f"Declare {field.name} with {kind.__name__}(...).field().")
        types = typing.get_args(field.type) or [field.type]
        value_type = next((t for t in (bool, int, float) if t in types), str)
        declarations[field.name] = dataclasses.replace(
            declared, name=field.name, value_type=value_type
        )
    return declarations


WRITE_SETTINGS = _declarations(WriteSettings, WriteKnob)
"""The declarations by name, in the order of the fields."""
LOAD_SETTINGS = _declarations(LoadSettings, Setting)
"""The declarations by name, in the order of the fields."""


def _ordered(
    declarations: Mapping[str, _Declaration], first: Sequence[str]
) -> dict[str, _Declaration]:
    """Puts the named ones first. The others, and so any new setting, follow in their own order."""
    return {name: declarations[name] for name in (*first, *declarations)}


WRITE_KNOBS = _ordered(WRITE_SETTINGS, first=["write_mode", "jpeg_quality"])
"""The storage settings, in the order in which they are offered and combined."""
LOAD_KNOBS = _ordered(
    {name: setting for name, setting in LOAD_SETTINGS.items() if isinstance(setting, LoadKnob)},
    first=["num_workers", "read_concurrency", "batch_size", "batches_ahead"],
)
"""The Loader's settings that can be swept, in the order in which they are offered and combined."""
KNOBS: dict[str, Knob] = {**WRITE_KNOBS, **LOAD_KNOBS}

_NAME_PARTS = _ordered(
    WRITE_SETTINGS,
    first=[
        "write_mode",
        "compress_probability",
        "smart_threshold",
        "restart_markers",
        "jpeg_quality",
        "jpeg_optimize",
        "max_short_side",
    ],
)


def short_name(in_effect: Mapping[str, Any]) -> str:
    """Names a way of storing, such as "jpg q90 short 320", from `WriteSettings.in_effect()`."""
    return " ".join(
        knob.short_form.format(in_effect[name])
        for name, knob in _NAME_PARTS.items()
        if name in in_effect
    )


def default_readers(num_workers: int, is_remote: bool = False) -> int:
    """Returns the `read_concurrency` that a Loader uses if it is given none."""
    return max(num_workers, _MIN_REMOTE_READERS if is_remote else _MIN_LOCAL_READERS)
