"""The settings that say how images are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from loaders.errors import LoaderError
from loaders.imaging.encode import MCU_WIDTHS
from loaders.settings.declaring import (
    WriteKnob,
    check_fields,
    declarations_of,
    flag,
    number_between,
    one_of,
    optional,
    ordered,
    whole_number,
)

WRITE_MODES = ("jpg", "raw", "smart", "proportion", "original")
JPEG_SUBSAMPLINGS = tuple(MCU_WIDTHS)
_JPEG_MODES = ("jpg", "smart", "proportion")
_RESIZING_MODES = ("jpg", "raw", "smart", "proportion")
CAPS = ("max_resolution", "max_short_side")


@dataclass(frozen=True)
class WriteSettings:
    """How images are stored. `loaders.write` describes each setting."""

    interpolation: ClassVar[str] = "bicubic"

    write_mode: str = WriteKnob(
        default="jpg",
        check=one_of(WRITE_MODES),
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
        check=optional(whole_number(1)),
        help="A cap on the longer side.",
        label="Longer side cap",
        example="400, 500",
        modes=_RESIZING_MODES,
        short_form="long {}",
    ).field()
    max_short_side: int | None = WriteKnob(
        default=None,
        check=optional(whole_number(1)),
        help="A cap on the shorter side.",
        label="Shorter side cap",
        example="256, 320, none",
        section="main",
        modes=_RESIZING_MODES,
        short_form="short {}",
    ).field()
    jpeg_quality: int = WriteKnob(
        default=90,
        check=whole_number(1, 100),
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
        check=number_between(0, 1),
        help="The share stored as JPEG in proportion mode.",
        label="Share as JPEG",
        example="0.5, 0.9",
        modes=["proportion"],
        short_form="{:.0%} jpg",
        is_named_at_default=True,
    ).field()
    smart_threshold: int = WriteKnob(
        default=256 * 256 * 3,
        check=whole_number(0),
        help="Smart mode stores images of more raw bytes than this as JPEG.",
        label="Smart threshold",
        example="200000",
        modes=["smart"],
        short_form="over {:,} B",
        is_named_at_default=True,
    ).field()
    restart_markers: bool = WriteKnob(
        default=False,
        check=flag,
        help="Add them in original mode.",
        label="Restart markers",
        example="true, false",
        modes=["original"],
        short_form="with markers",
    ).field()
    jpeg_optimize: bool = WriteKnob(
        default=False,
        check=flag,
        help="Smaller, and slower to write.",
        label="Optimise JPEGs",
        example="true, false",
        modes=_JPEG_MODES,
        short_form="optimised",
    ).field()
    jpeg_subsampling: str = WriteKnob(
        default="4:2:0",
        check=one_of(JPEG_SUBSAMPLINGS),
        help="4:2:0, 4:2:2 or 4:4:4, which keeps colour at full resolution.",
        label="JPEG subsampling",
        example="4:2:0, 4:4:4",
        modes=_JPEG_MODES,
        short_form="{}",
    ).field()

    def __post_init__(self) -> None:
        check_fields(self, WRITE_SETTINGS)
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


WRITE_SETTINGS = declarations_of(WriteSettings, WriteKnob)
"""The declarations by name, in the order of the fields."""
WRITE_KNOBS = ordered(WRITE_SETTINGS, first=["write_mode", "jpeg_quality", "jpeg_subsampling"])
"""The storage settings, in the order in which they are offered and combined."""


_NAME_PARTS = ordered(
    WRITE_SETTINGS,
    first=[
        "write_mode",
        "compress_probability",
        "smart_threshold",
        "restart_markers",
        "jpeg_quality",
        "jpeg_subsampling",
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
