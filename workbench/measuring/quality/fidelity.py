"""What a way of storing costs in the pixels that the model sees.

The same box, as a share of the image, is cut from the original and from the stored copy. Boxes
are not rounded to pixels, because a shift of half a pixel would swamp the difference.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from loaders import LoaderError
from loaders import transforms as T
from loaders.cores import usable_cores
from loaders.imaging import to_array
from loaders.introspection import (
    crop_box,
    image_size_of,
    sizing_steps,
    without_randomness,
)
from loaders.sources import Fetch, Source
from loaders.threads import ordered_map
from loaders.transforms import Normalize
from workbench.measuring.data.survey import upright_image, upright_image_of
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.results.study import USUAL_CROP, CropPair, Fidelity, StudyResult

Model = Callable[[torch.Tensor], torch.Tensor]
_CROPS, _MODEL_CROPS, _WORST, _MODEL_BATCH = 96, 256, 2, 16
_IMAGENET = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_SSIM_WINDOW = 7


class Crop(NamedTuple):
    box: tuple[float, ...]
    """Left, top, right and bottom, as shares of the image."""
    size: tuple[int, int]
    """Width and height of the output."""

    def of(self, image: Image.Image) -> Image.Image:
        left, top, right, bottom = (
            n * side for n, side in zip(self.box, image.size * 2, strict=True)
        )
        return image.resize(self.size, Image.Resampling.BILINEAR, (left, top, right, bottom))

    def is_upscaled(self, image: Image.Image) -> bool:
        left, top, right, bottom = self.box
        spans = (right - left) * image.width, (bottom - top) * image.height
        return any(span < side - 0.5 for span, side in zip(spans, self.size, strict=True))


def draw_crop(transforms: Sequence[Any], height: int, width: int, key: int) -> Crop:
    """Draws the crop that the transforms would make of an image of this size."""
    return Crop(*crop_box(transforms, height, width, key))


def seen_size(output_shape: Sequence[int]) -> tuple[int, int]:
    """The height and width of what the model gets. For patches or a vector, the usual crop's."""
    size = image_size_of(output_shape)
    return size if size and size != (1, 1) else (USUAL_CROP, USUAL_CROP)


def fidelity_transforms(study: StudyResult) -> tuple[Sequence[Any], Sequence[Any]]:
    """The training and the validation transforms whose crops are judged.

    Where a Python function crops is not known, so the usual crop to its size stands in.
    """
    train: Any = study.load_settings({}).transforms
    if size := study.recipe.python_size:
        train = [T.RandomResizedCrop(size)]
    val = study.val_transforms()
    if not sizing_steps(val, {}):  # Only Python functions size its images, or nothing does.
        normalize = [step for step in val if isinstance(step, Normalize)]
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
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    small, large = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    scores = (2 * product + small) * (2 * unbiased * (xy - product) + large)
    scores /= (squares + small) * (unbiased * (xx + yy - squares) + large)
    return float(scores[border : x.shape[0] - border, border : x.shape[1] - border].mean())


class FidelityMeter:
    """Holds crops of the originals, and compares stored copies of the same images with them."""

    def __init__(
        self,
        source: Source,
        indices: list[int],
        transforms: Sequence[Any],
        val_transforms: Sequence[Any],
        model: Model | None,
    ) -> None:
        self._source, self._indices, self._model = source, indices, model
        self._normalize = next((s for s in val_transforms if isinstance(s, Normalize)), _IMAGENET)
        self._crops = self._originals(transforms, _CROPS)
        self._model_crops = self._originals(val_transforms, _MODEL_CROPS) if model else {}
        self._predictions = self._predict([image for _, image, _ in self._model_crops.values()])

    def _originals(self, transforms: Sequence[Any], count: int) -> dict[int, Any]:
        def cut(item: tuple[int, Fetch]) -> tuple[Crop, Image.Image, bool]:
            index, fetch = item
            image = upright_image_of(self._source, fetch())
            crop = draw_crop(transforms, image.height, image.width, index)
            return crop, crop.of(image), crop.is_upscaled(image)

        items = self._source.stream(self._indices[:count])
        return dict(enumerate(ordered_map(cut, items, usable_cores())))

    def of_originals(self) -> Fidelity:
        return Fidelity(
            crops=len(self._crops),
            mean_squared_error=0,
            ssim=1,
            upscaled_share=float(np.mean([upscaled for _, _, upscaled in self._crops.values()])),
            top1_agreement=1 if self._model else None,
        )

    def of(self, stored: Source) -> Fidelity:
        """`stored` has the images of `indices`, in that order."""

        def compare(place: int) -> tuple[float, float, bool, int, Image.Image]:
            (crop, original, _), image = self._crops[place], upright_image(stored, place)
            seen = crop.of(image)
            error = mean_squared_error(original, seen)
            return error, ssim(original, seen), crop.is_upscaled(image), place, seen

        scores = list(ordered_map(compare, self._crops, usable_cores()))
        errors, similarities, upscaled, _, _ = zip(*scores, strict=True)
        agreement = None
        if self._model:
            seen = [
                crop.of(upright_image(stored, n)) for n, (crop, _, _) in self._model_crops.items()
            ]
            agreement = float(np.mean(np.equal(self._predict(seen), self._predictions)))
        return Fidelity(
            crops=len(scores),
            mean_squared_error=float(np.mean(errors)),
            ssim=float(np.mean(similarities)),
            upscaled_share=float(np.mean(upscaled)),
            top1_agreement=agreement,
            worst=[
                CropPair(
                    name=stored.name(place),
                    mean_squared_error=error,
                    original=to_base64_webp(self._crops[place][1]),
                    stored=to_base64_webp(image),
                )
                for error, _, _, place, image in sorted(scores, key=lambda s: -s[0])[:_WORST]
                if error
            ],
        )

    def _predict(self, images: list[Image.Image]) -> list[int]:
        model: Any = self._model
        modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
        modes = [module.training for module in modules]
        like = next(model.parameters(), torch.zeros(0)) if modules else torch.zeros(0)
        mean, std = torch.tensor(self._normalize.mean), torch.tensor(self._normalize.std)
        predictions: list[int] = []
        try:
            for module in modules:
                module.training = False
            for start in range(0, len(images), _MODEL_BATCH):
                pixels = np.stack([to_array(image) for image in images[start:][:_MODEL_BATCH]])
                batch = ((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
                with torch.inference_mode():
                    predictions += model(batch.to(like)).argmax(1).tolist()
        except Exception as error:
            raise LoaderError(
                f"model must map a batch of images to class scores: {error!r}"
            ) from error
        finally:
            for module, mode in zip(modules, modes, strict=True):
                module.training = mode
        return predictions
