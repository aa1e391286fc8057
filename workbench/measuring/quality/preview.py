"""One crop of one image, before and after storing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image

from loaders import fields, imaging
from loaders.settings import WriteSettings
from loaders.writing import store_image
from workbench.measuring.quality.fidelity import draw_crop


class Preview(NamedTuple):
    """The same crop of an image and of its stored copy, with the facts of that copy."""

    original: Image.Image
    stored: Image.Image
    stored_bytes: int
    stored_size: tuple[int, int]
    """Height and width."""
    is_upscaled: bool


def stored_copy(image: Image.Image, key: int, settings: WriteSettings) -> tuple[Image.Image, int]:
    """Stores an image in memory with these settings. Gives it as it then decodes, and its bytes."""
    data, _ = store_image(image, fields.Image(len(image.getbands())), key, settings)
    return imaging.open_image(data).convert(image.mode), len(data)


def preview(
    image: Image.Image, key: int, transforms: Sequence[Any], settings: WriteSettings
) -> Preview:
    """Stores an image in memory with these settings, and crops both. `key` seeds the crop."""
    crop = draw_crop(transforms, image.height, image.width, key)
    stored, stored_bytes = stored_copy(image, key, settings)
    return Preview(
        original=crop.of(image),
        stored=crop.of(stored),
        stored_bytes=stored_bytes,
        stored_size=(stored.height, stored.width),
        is_upscaled=crop.is_upscaled(stored),
    )
