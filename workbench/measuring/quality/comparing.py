"""The same training crop under two ways of storing, and the images in which they differ most."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from PIL import Image, ImageChops

from loaders import fields, imaging
from loaders.cores import usable_cores
from loaders.settings import WriteSettings
from loaders.sources import Source
from loaders.threads import ordered_map
from loaders.writing import store_image
from workbench.measuring.data.survey import image_field, image_value, upright_image
from workbench.measuring.quality.fidelity import (
    CROPS,
    draw_crop,
    fidelity_transforms,
    mean_squared_error,
)
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.results.study import Picture, StudyResult, psnr_db

DIFFERENCE_GAIN = 8
_THUMBNAIL_PX = 96
_Write = dict[str, Any] | None


class Stored(NamedTuple):
    """One image as a way of storing keeps it."""

    size: tuple[int, int]
    """Width and height."""
    size_bytes: int | None
    """None if the source gives decoded pixels."""
    is_upscaled: bool


class Pair(NamedTuple):
    """One crop under two ways of storing."""

    index: int  # type: ignore[assignment]
    name: str
    psnr_db: float
    size: tuple[int, int]
    pictures: dict[str, Picture]
    """Those of "left", of "right", and of their "difference"."""
    stored: dict[str, Stored]
    """By side. It is empty if the images are not here."""


class Ranked(NamedTuple):
    """How much one image differs between two ways of storing."""

    index: int  # type: ignore[assignment]
    psnr_db: float
    thumbnail: Picture


class Comparer:
    """Stores images of a study's sample in memory, in two ways. None is the source as it is."""

    def __init__(self, study: StudyResult, source: Source, left: _Write, right: _Write) -> None:
        self._source = source
        self._indices = study.survey.good_indices[:CROPS]  # Those that its fidelity is of.
        self._transforms, _ = fidelity_transforms(study)
        self._writes = {"left": left, "right": right}
        source.hold(self._indices)

    def pair(self, index: int) -> Pair:
        crops, stored = self._crops(index)
        return _pair(index, self._source.name(index), crops["left"], crops["right"], stored)

    def rank(self, check_stop: Callable[[], None]) -> list[Ranked]:
        """Compares all the images, and gives the worst first. `check_stop` may raise."""

        def compare(index: int) -> Ranked:
            check_stop()
            crops, _ = self._crops(index)
            return _ranked(index, crops["left"], crops["right"])

        found = ordered_map(compare, self._indices, usable_cores())
        return sorted(found, key=lambda ranked: ranked.psnr_db)

    def _crops(self, index: int) -> tuple[dict[str, Image.Image], dict[str, Stored]]:
        value = image_value(self._source, index)
        original = upright_image(self._source, index)
        crop = draw_crop(self._transforms, original.height, original.width, index)
        _, field = image_field(self._source)
        crops, stored = {}, {}
        for side, write in self._writes.items():
            data, image = imaging.file_bytes(value), original
            if write:
                data, _ = store_image(value, field, index, WriteSettings(**write))
                if write["write_mode"] != "original" and isinstance(field, fields.Image):
                    image = imaging.open_image(data).convert(original.mode)
            crops[side] = crop.of(image)
            stored[side] = Stored(image.size, len(data) if data else None, crop.is_upscaled(image))
        return crops, stored


def kept_pairs(study: StudyResult, write: _Write) -> list[tuple[Ranked, Pair]]:
    """The worst crops that a study kept of one way of storing, against their originals."""
    fidelity = next(variant.fidelity for variant in study.variants if variant.write == write)
    found = []
    for number, kept in enumerate(fidelity.worst if fidelity else []):
        left, right = (
            Image.open(io.BytesIO(base64.b64decode(picture)), formats=["WEBP"])
            for picture in (kept.original, kept.stored)
        )
        found.append((_ranked(number, left, right), _pair(number, kept.name, left, right, {})))
    return found


def _pair(
    index: int, name: str, left: Image.Image, right: Image.Image, stored: dict[str, Stored]
) -> Pair:
    difference = ImageChops.difference(left, right).point(lambda level: level * DIFFERENCE_GAIN)
    images = {"left": left, "right": right, "difference": difference}
    pictures = {side: to_base64_webp(image) for side, image in images.items()}
    return Pair(index, name, psnr_db(mean_squared_error(left, right)), left.size, pictures, stored)


def _ranked(index: int, left: Image.Image, right: Image.Image) -> Ranked:
    small = right.copy()
    small.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    db = psnr_db(mean_squared_error(left, right))
    return Ranked(index, db, to_base64_webp(small, lossless=False))
