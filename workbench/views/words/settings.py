"""Settings in plain words. Tables and files use `variant_name`, which never changes."""

from typing import Any

from loaders.settings import CAPS, WRITE_SETTINGS

UNCONVERTED = "unconverted"
"""Stands for the write mode of the source as it is."""
MODE_MEANINGS = {
    "jpg": "encoded again",
    "raw": "pixels, with nothing to decode",
    "smart": "large images as JPEG, the others raw",
    "proportion": "a share as JPEG, the others raw",
    "original": "your files' bytes, packed into one",
    UNCONVERTED: "your files, where they are",
}
_MODE_NAMES = {
    "raw": "raw pixels",
    "smart": "raw or JPEG",
    "proportion": "raw or JPEG",
    "original": "original bytes",
}
_PHRASES = {
    "compress_probability": "{:.0%} as JPEG",
    "smart_threshold": "JPEG above {:,} B",
    "restart_markers": "with restart markers",
    "jpeg_subsampling": "colour {}",
    "max_short_side": "shorter side {} px",
    "max_resolution": "longer side {} px",
}
"""A setting that is not here is named by its declared short form."""
_LABEL_PHRASES = {"max_short_side": "{} px"}


def mode_of(write: dict[str, Any] | None) -> str:
    return UNCONVERTED if write is None else str(write["write_mode"])


def storage_name(write: dict[str, Any] | None) -> str:
    """Names a way of storing, such as "JPEG quality 90, shorter side 320 px"."""
    if write is None:
        return "unconverted files"
    mode = write["write_mode"]
    name = _MODE_NAMES.get(mode, value_text("write_mode", mode))
    quality = f" quality {write['jpeg_quality']}" if "jpeg_quality" in write else ""
    return ", ".join([name + quality, *_details(write, _PHRASES)])


def storage_title(write: dict[str, Any] | None) -> str:
    """The name of a way of storing, to begin a line with."""
    return capitalised(storage_name(write))


def storage_label(write: dict[str, Any] | None) -> str:
    """Names a way of storing briefly, for a plot: "JPEG 90, 320 px"."""
    if write is None:
        return UNCONVERTED
    name = f"{value_text('write_mode', write['write_mode'])} {write.get('jpeg_quality', '')}"
    return ", ".join([name.strip(), *_details(write, _LABEL_PHRASES)])


def _details(write: dict[str, Any], phrases: dict[str, str]) -> list[str]:
    """Words all but the mode and the quality, with any cap last."""
    names = [name for name in write if name not in ("write_mode", "jpeg_quality")]
    return [
        phrases.get(name, WRITE_SETTINGS[name].short_form).format(write[name])
        for name in sorted(names, key=lambda name: name in CAPS)
    ]


def value_text(setting: str, value: Any) -> str:
    """Words one value of a setting, such as "320 px" or "JPEG"."""
    if setting in CAPS:
        return "full size" if value is None else f"{value} px"
    if isinstance(value, bool):
        return "on" if value else "off"
    return {"jpg": "JPEG", None: "automatic"}.get(value, str(value))


def capitalised(text: str) -> str:
    """Gives the text a capital first letter. Unlike `str.capitalize`, it keeps "JPEG"."""
    return text[:1].upper() + text[1:]
