"""The translations of albumentations' changes of colours and levels, its blurs and its noise.

Our classes have the library's argument names, and it keeps each argument as an attribute.
"""

import dataclasses
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.adapters.libraries import ALBUMENTATIONS
from loaders.transforms.base import Transform
from loaders.transforms.photometric import filters, hues, tones
from loaders.transforms.translations.registry import translates


def _register(ours: type[Transform], their_name: str = "", unused: str = "", **fixed: Any) -> None:
    """Translates a class to ours, argument by argument.

    Of the arguments that ours lacks, those in `fixed` must have these values, and those in `unused`
    have no effect then.
    """
    shared = [field.name for field in dataclasses.fields(ours)]

    @translates(ALBUMENTATIONS, their_name or ours.__name__, " ".join([*shared, *fixed, unused]))
    def translate(theirs: Any, form: str) -> Transform:
        for name, value in fixed.items():
            if (given := getattr(theirs, name)) != value:
                raise LoaderError(f"Only {name}={value!r} runs natively, not {given!r}.")
        return ours(**{name: getattr(theirs, name) for name in shared})


_register(tones.RandomBrightnessContrast)
_register(tones.RandomGamma)
_register(tones.InvertImg)
_register(tones.Solarize)
_register(tones.Posterize)
_register(tones.Equalize, mode="cv", by_channels=True)
_register(tones.CLAHE)
_register(hues.HueSaturationValue)
_register(hues.RGBShift)
_register(hues.OpenCVColorJitter, "ColorJitter")
_register(hues.ToGray, num_output_channels=3, method="weighted_average")
_register(hues.ChannelShuffle)
_register(filters.OpenCVGaussianBlur, "GaussianBlur")
_register(filters.Blur)
_register(filters.MedianBlur)
_register(filters.MotionBlur)
_register(filters.Sharpen, unused="kernel_size sigma", method="kernel")
_register(filters.GaussNoise, noise_scale_factor=1)
