"""What a way of storing costs in the pixels that the model sees.

The same box, as a share of the image, is cut from the original and from the stored copy. Boxes
are not rounded to pixels, because a shift of half a pixel would swamp the difference.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from loaders import LoaderError
from loaders import transforms as T
from loaders.cores import usable_cores
from loaders.introspection import (
    crop_box,
    image_size_of,
    sizing_transforms,
    without_randomness,
)
from loaders.sources import Fetch, Source
from loaders.threads import ordered_map
from loaders.transforms import Normalize
from workbench.measuring.data.survey import upright_image, upright_image_of
from workbench.measuring.quality.features import Model, normalize_in, run_model
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.results.study import USUAL_CROP, CropPair, Fidelity, StudyResult

CROPS = 96
_MODEL_CROPS = 256
_WORST_CROPS = 2
_SSIM_WINDOW = 7


class Crop(NamedTuple):
    """The part of an image that the model sees, whatever size the image is stored at."""

    box: tuple[float, ...]
    """Left, top, right and bottom, as shares of the image."""
    size: tuple[int, int]
    """Width and height of the output."""

    def of(self, image: Image.Image) -> Image.Image:
        """Cuts the box from an image of any size, and resizes it to the output."""
        left, top, right, bottom = self.box
        width, height = image.size
        box_px = (left * width, top * height, right * width, bottom * height)
        return image.resize(self.size, Image.Resampling.BILINEAR, box_px)

    def is_upscaled(self, image: Image.Image) -> bool:
        """Whether the image has fewer pixels under the box than the output has, on either axis."""
        left, top, right, bottom = self.box
        spans = (right - left) * image.width, (bottom - top) * image.height
        return any(span < side - 0.5 for span, side in zip(spans, self.size, strict=True))


class _Original(NamedTuple):
    """A crop, and what it shows of the original image."""

    crop: Crop
    image: Image.Image
    is_upscaled: bool


class _Score(NamedTuple):
    """How one crop of a stored image compares with that of the original."""

    position: int
    image: Image.Image
    mean_squared_error: float
    ssim: float
    is_upscaled: bool


def draw_crop(transforms: Sequence[Any], height: int, width: int, key: int) -> Crop:
    """Draws the crop that the transforms would make of an image of this size."""
    return Crop(*crop_box(transforms, height, width, key))


def seen_size(output_shape: Sequence[int]) -> tuple[int, int]:
    """The height and width of what the model gets. For patches or a vector, the usual crop's."""
    size = image_size_of(output_shape)
    return size if size and size != (1, 1) else (USUAL_CROP, USUAL_CROP)


def fidelity_transforms(study: StudyResult) -> tuple[Sequence[Any], Sequence[Any]]:
    """The training and the validation transforms whose crops are judged.

    Nobody can tell where a Python function crops, so a RandomResizedCrop to its size stands in.
    """
    train: Any = study.load_settings({}).transforms
    if size := study.recipe.python_size:
        train = [T.RandomResizedCrop(size)]
    val = study.val_transforms()
    if not sizing_transforms(val, {}):  # Only Python functions size its images, or nothing does.
        normalize = [transform for transform in val if isinstance(transform, Normalize)]
        val = [*without_randomness(train, {}), *normalize]
    return train, val


def mean_squared_error(left: Image.Image, right: Image.Image) -> float:
    return float(np.mean(np.square(np.asarray(left, np.float32) - np.asarray(right, np.float32))))


def ssim(left: Image.Image, right: Image.Image) -> float:
    """Wang and others' structural similarity of the luma, in 7 x 7 windows."""
    x, y = (np.asarray(image.convert("L"), np.float64) for image in (left, right))
    border = _SSIM_WINDOW // 2 if min(x.shape) >= _SSIM_WINDOW else 0
    mean_x, mean_y, xx, yy, xy = (
        ndimage.uniform_filter(term, _SSIM_WINDOW) for term in (x, y, x * x, y * y, x * y)
    )
    unbiased = _SSIM_WINDOW**2 / (_SSIM_WINDOW**2 - 1)
    squares = mean_x**2 + mean_y**2
    product = mean_x * mean_y
    # The paper's C1 and C2, which keep the ratios stable in dark and in flat windows.
    c1 = (0.01 * 255) ** 2
    c2 = (0.03 * 255) ** 2
    scores = (2 * product + c1) * (2 * unbiased * (xy - product) + c2)
    scores /= (squares + c1) * (unbiased * (xx + yy - squares) + c2)
    return float(scores[border : x.shape[0] - border, border : x.shape[1] - border].mean())


class FidelityMeter:
    """Holds crops of the originals, and compares stored copies of the same images with them.

    With a `model`, it also counts how often the two get the same class, on validation crops.
    """

    def __init__(
        self,
        source: Source,
        indices: list[int],
        transforms: Sequence[Any],
        val_transforms: Sequence[Any],
        model: Model | None,
    ) -> None:
        self._source = source
        self._indices = indices
        self._model = model
        self._normalize = normalize_in(val_transforms)
        self._originals = self._crop_originals(transforms, CROPS)
        self._model_originals = self._crop_originals(val_transforms, _MODEL_CROPS) if model else []
        self._predictions = self._predict([original.image for original in self._model_originals])

    def _crop_originals(self, transforms: Sequence[Any], count: int) -> list[_Original]:
        def cut(item: tuple[int, Fetch]) -> _Original:
            index, fetch = item
            image = upright_image_of(self._source, fetch())
            crop = draw_crop(transforms, image.height, image.width, index)
            return _Original(crop, crop.of(image), crop.is_upscaled(image))

        items = self._source.stream(self._indices[:count])
        return list(ordered_map(cut, items, usable_cores()))

    def of_originals(self) -> Fidelity:
        """The fidelity of the source itself, which is perfect but for its upscaled crops."""
        return Fidelity(
            crops=len(self._originals),
            mean_squared_error=0,
            ssim=1,
            upscaled_share=float(np.mean([original.is_upscaled for original in self._originals])),
            top1_agreement=1 if self._model else None,
        )

    def of(self, stored: Source) -> Fidelity:
        """Measures a stored copy, which must have the images of `indices` in that order."""
        positions = range(len(self._originals))
        scores = list(ordered_map(partial(self._score, stored), positions, usable_cores()))
        worst = sorted(scores, key=lambda score: -score.mean_squared_error)[:_WORST_CROPS]
        return Fidelity(
            crops=len(scores),
            mean_squared_error=float(np.mean([score.mean_squared_error for score in scores])),
            ssim=float(np.mean([score.ssim for score in scores])),
            upscaled_share=float(np.mean([score.is_upscaled for score in scores])),
            top1_agreement=self._top1_agreement(stored) if self._model else None,
            worst=[self._crop_pair(stored, score) for score in worst if score.mean_squared_error],
        )

    def _score(self, stored: Source, position: int) -> _Score:
        original = self._originals[position]
        whole = upright_image(stored, position)
        cropped = original.crop.of(whole)
        return _Score(
            position=position,
            image=cropped,
            mean_squared_error=mean_squared_error(original.image, cropped),
            ssim=ssim(original.image, cropped),
            is_upscaled=original.crop.is_upscaled(whole),
        )

    def _crop_pair(self, stored: Source, score: _Score) -> CropPair:
        return CropPair(
            name=stored.name(score.position),
            mean_squared_error=score.mean_squared_error,
            original=to_base64_webp(self._originals[score.position].image),
            stored=to_base64_webp(score.image),
        )

    def _top1_agreement(self, stored: Source) -> float:
        """The share of the crops for which the model gives the class that it gave the original."""
        crops = [
            original.crop.of(upright_image(stored, position))
            for position, original in enumerate(self._model_originals)
        ]
        return float(np.mean(np.equal(self._predict(crops), self._predictions)))

    def _predict(self, images: list[Image.Image]) -> list[int]:
        """Gives the model's class for each image."""
        if self._model is None:
            return []
        try:
            return run_model(self._model, images, self._normalize).argmax(1).tolist()
        except Exception as error:
            raise LoaderError(
                f"model must map a batch of images to class scores: {error!r}"
            ) from error
