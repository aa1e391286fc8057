"""What the names and magnitudes of a policy's operations mean, in timm and in torchvision."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.transforms.kernels.ops import listed_policies as listed
from loaders.transforms.kernels.ops import operations as ops


class Scale(NamedTuple):
    """An operation, whose amount is `base` at a magnitude of 0, and moves by `span` at the full."""

    operation: int
    base: float = 0
    span: float = 0
    is_signed: bool = False
    """Whether it moves the other way half of the time."""
    is_whole: bool = False
    """Whether it moves by whole numbers, rounded towards 0."""
    is_share: bool = False
    """Whether `span` is a share of the image's side."""
    lowest: float = -math.inf
    highest: float = math.inf


class Row(NamedTuple):
    """An operation as a policy lists it."""

    probability: float
    magnitude: float
    scale: Scale


ENHANCEMENTS = {
    "Brightness": ops.BRIGHTNESS,
    "Color": ops.SATURATION,
    "Contrast": ops.CONTRAST,
    "Sharpness": ops.SHARPNESS,
}
_TRANSLATIONS = {"TranslateX": ops.TRANSLATE_X, "TranslateY": ops.TRANSLATE_Y}
WITHOUT_MAGNITUDE = {
    "AutoContrast": Scale(ops.AUTOCONTRAST),
    "Equalize": Scale(ops.EQUALIZE),
    "Invert": Scale(ops.SOLARIZE),
}
_IN_BOTH = WITHOUT_MAGNITUDE | {
    "Rotate": Scale(ops.ROTATE, span=30, is_signed=True),
    "ShearX": Scale(ops.SHEAR_X, span=0.3, is_signed=True),
    "ShearY": Scale(ops.SHEAR_Y, span=0.3, is_signed=True),
}
TIMM_FULL_MAGNITUDE = 10
TORCHVISION_FULL_MAGNITUDE = 9


def of_timm(shift_share: float, shift_pixels: float) -> dict[str, Scale]:
    """timm's operations, given how far its two kinds of translation go."""
    scales = _IN_BOTH | {
        "Posterize": Scale(ops.POSTERIZE, 0, 4, is_whole=True, highest=ops.ALL_BITS),
        "PosterizeIncreasing": Scale(ops.POSTERIZE, 4, -4, is_whole=True, lowest=0),
        "PosterizeOriginal": Scale(ops.POSTERIZE, 4, 4, is_whole=True, highest=ops.ALL_BITS),
        "Solarize": Scale(ops.SOLARIZE, 0, 256, is_whole=True),
        "SolarizeIncreasing": Scale(ops.SOLARIZE, 256, -256, is_whole=True),
        "SolarizeAdd": Scale(listed.SOLARIZE_ADD, 0, 110, is_whole=True, highest=128),
        "Desaturate": Scale(ops.SATURATION, 0.5, -0.5, lowest=0),
        "GaussianBlur": Scale(listed.BLUR, 0.1, 1.9, highest=2),
        "GaussianBlurRand": Scale(listed.RANDOM_BLUR, 0, 2, highest=2),
    }
    for name, operation in ENHANCEMENTS.items():
        scales[name] = Scale(operation, 0.1, 1.8)
        scales[f"{name}Increasing"] = Scale(operation, 1, 0.9, is_signed=True, lowest=0.1)
    for name, operation in _TRANSLATIONS.items():
        scales[name] = Scale(operation, span=shift_pixels, is_signed=True)
        scales[f"{name}Rel"] = Scale(operation, span=shift_share, is_signed=True, is_share=True)
    return scales


def of_torchvision(shift_share: float, most_bits: int) -> dict[str, Scale]:
    """torchvision's operations, given how far it translates, and the bits that it first keeps."""
    scales = _IN_BOTH | {
        "Posterize": Scale(ops.POSTERIZE, most_bits + 0.5, -4),  # The half rounds to the nearest.
        "Solarize": Scale(ops.SOLARIZE, 255, -255),
    }
    for name, operation in ENHANCEMENTS.items():
        scales[name] = Scale(operation, 1, 0.9, is_signed=True)
    for name, operation in _TRANSLATIONS.items():
        span = shift_share + 1e-12  # A shift of exactly some pixels must not be rounded down.
        scales[name] = Scale(operation, span=span, is_signed=True, is_whole=True, is_share=True)
    return scales


def packed_rows(rows: Sequence[Row]) -> dict[str, Any]:
    """The rows as the arguments of a pixel op."""
    table = np.zeros(listed.MAX_ROWS, listed.ROW)
    table[: len(rows)] = [(row.probability, row.magnitude, *row.scale) for row in rows]
    return {"rows": table, "row_count": len(rows)}
