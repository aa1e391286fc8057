"""Recipes as people write them in timm, torchvision and albumentations, and a DataLoader for each.

Both loaders are given the very same objects.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def timm_training(side: int = 224) -> Any:
    """timm's transform with the arguments of DeiT, which most ImageNet recipes have taken over."""
    from timm.data import create_transform

    return create_transform(
        side,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )


def _self_supervised_view(
    side: int,
    scale: tuple[float, float],
    blur_taps: int,
    blur_chance: float,
    solarize_chance: float,
) -> Any:
    import torch
    from torchvision.transforms import InterpolationMode, v2

    return v2.Compose(
        [
            v2.RandomResizedCrop(side, scale, interpolation=InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(blur_taps, (0.1, 2))], blur_chance),
            v2.RandomSolarize(128, solarize_chance),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
        ]
    )


def byol() -> list[Any]:
    """The two views of the BYOL paper."""
    return [_self_supervised_view(224, (0.08, 1), 23, *odds) for odds in ((1, 0), (0.1, 0.2))]


def dino() -> list[Any]:
    """The two large and eight small views of DINOv2."""
    large = [_self_supervised_view(224, (0.32, 1), 9, *odds) for odds in ((1, 0), (0.1, 0.2))]
    return large + [_self_supervised_view(96, (0.05, 0.32), 9, 0.5, 0)] * 8


def kaggle() -> Any:
    """The kind of albumentations list that is handed from one Kaggle notebook to the next."""
    import albumentations as A

    with warnings.catch_warnings(action="ignore"):  # ShiftScaleRotate advises Affine.
        return A.Compose(
            [
                A.RandomResizedCrop((224, 224)),
                A.Transpose(),
                A.HorizontalFlip(),
                A.VerticalFlip(),
                A.ShiftScaleRotate(),
                A.HueSaturationValue(),
                A.RandomBrightnessContrast(),
                A.OneOf([A.MotionBlur(), A.MedianBlur(3), A.GaussianBlur()], p=0.2),
                A.CoarseDropout(),
                A.Normalize(MEAN, STD),
                A.ToTensorV2(),
            ]
        )


RECIPES: dict[str, Callable[[], Any]] = {
    "timm": timm_training,
    "byol": byol,
    "dino": dino,
    "albumentations": kaggle,
}
"""Each gives a transform, or a list with one for each view."""


def for_our_loader(name: str) -> list[Any]:
    from loaders import transforms as T

    recipe = RECIPES[name]()
    return [T.Views(recipe) if isinstance(recipe, list) else recipe]


def dataset_with(name: str, folder: Path) -> Any:
    """The Dataset that the recipe's users write: Pillow decodes, or for albumentations OpenCV."""
    from torchvision.datasets import ImageFolder

    recipe = RECIPES[name]()
    if isinstance(recipe, list):
        return ImageFolder(folder, lambda image: [view(image) for view in recipe])
    if name != "albumentations":
        return ImageFolder(folder, recipe)

    import cv2

    cv2.setNumThreads(0)  # As albumentations advises beside a DataLoader's workers.
    return ImageFolder(
        folder,
        lambda pixels: recipe(image=pixels)["image"],
        loader=lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB),
    )
