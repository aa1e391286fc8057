"""Small pictures of the data: of the images behind a bar of a histogram, and of a batch."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from loaders import LoaderError, imaging
from loaders.introspection import every_transform
from loaders.sources import Source, Stored
from loaders.transforms import Normalize
from workbench.measuring.data.survey import (
    format_of,
    image_field,
    image_value,
    open_studied,
    thumbnail,
)
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.results.study import Picture, Survey, Thumbnail

_MAX_PICTURES = 16
_PICTURE_PX = 224


class Selection(NamedTuple):
    """Some images: those of these indices, those of these class labels, or those of one format."""

    by: Literal["indices", "labels", "format"]
    values: tuple[Any, ...]


class Gallery(NamedTuple):
    pictures: list[Thumbnail]
    unreadable: int


def gallery(source: Source, survey: Survey, selection: Selection) -> Gallery:
    """Makes pictures of the first few images of a selection."""
    source = open_studied(source, survey)
    source.hold(survey.good_indices)
    indices = list(itertools.islice(_indices_of(source, survey, selection), _MAX_PICTURES))
    pictures = []
    for index in indices:
        # A class also has images from outside the sample, which nobody has read yet.
        with contextlib.suppress(LoaderError, OSError):
            pictures.append(thumbnail(source, index, _PICTURE_PX))
    return Gallery(pictures, unreadable=len(indices) - len(pictures))


def _indices_of(source: Source, survey: Survey, selection: Selection) -> Iterable[int]:
    if selection.by == "indices":
        return selection.values
    if selection.by == "format":
        return (i for i in survey.good_indices if _format_of(source, i) in selection.values)
    assert isinstance(source, Stored)
    members = np.flatnonzero(np.isin(source.labels(), selection.values))
    return map(int, np.random.default_rng(0).permutation(members)[:_MAX_PICTURES])


def _format_of(source: Source, index: int) -> str:
    data = imaging.file_bytes(image_value(source, index))
    return format_of(data, image_field(source)[1])


def batch_pictures(batch: Any, transforms: Sequence[Any], is_raster: bool = False) -> list[Picture]:
    """Makes a picture of each image of a batch. Of several views, the first is shown."""
    images = next(_image_tensors(batch, is_raster), None)
    if images is None:
        raise LoaderError("The transforms give something other than images, so none is shown.")
    if is_raster:
        shown = map(
            imaging.raster_reading.preview, images.cpu().permute(0, 2, 3, 1).float().numpy()
        )
    else:
        shown = map(imaging.as_pil_image, _as_bytes(images.cpu(), transforms))
    pictures = []
    for image in shown:
        image.thumbnail((_PICTURE_PX, _PICTURE_PX))
        pictures.append(to_base64_webp(image, lossless=False))
    return pictures


def _image_tensors(batch: Any, is_raster: bool) -> Iterator[torch.Tensor]:
    if isinstance(batch, torch.Tensor):
        if batch.ndim == 4 and (is_raster or batch.shape[1] in imaging.MODES):
            yield batch
    elif isinstance(batch, Mapping | list | tuple):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _image_tensors(part, is_raster)


def _as_bytes(images: torch.Tensor, transforms: Sequence[Any]) -> np.ndarray:
    """Undoes any Normalize, and gives uint8 with the channels last.

    Other floats are stretched over the whole range, since nobody can tell what was done to them.
    """
    pixels = images.permute(0, 2, 3, 1).float().numpy()
    if images.dtype == torch.uint8:
        return pixels.astype(np.uint8)
    normalize = next((t for t in every_transform(transforms) if isinstance(t, Normalize)), None)
    if normalize:
        pixels = pixels * np.array(normalize.std) + np.array(normalize.mean)
    else:
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    return np.asarray(np.rint(255 * pixels.clip(0, 1)), np.uint8)
