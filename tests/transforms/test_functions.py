"""Python functions and torchvision steps among the transforms."""

import random
import re

import albumentations as A
import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from loaders import Loader, LoaderError, LoaderWarning
from loaders import transforms as T
from tests.support import AUGMENT, VAL, images_of, write


def test_a_function_runs_between_native_steps(records):
    steps = [*AUGMENT, lambda image: 255 - image[::2, :10], T.CenterCrop((32, 8))]
    plain = np.array(images_of(Loader(records, 32, transforms=AUGMENT)))
    assert np.array_equal(
        images_of(Loader(records, 32, transforms=steps)), 255 - plain[:, ::2, 1:9]
    )


def test_a_function_may_decide_the_size_and_be_normalised(records):
    steps = [lambda image: image[:5, :7], T.Normalize(0.5, 0.5)]
    images, _ = next(iter(Loader(records, 32, transforms=steps)))
    assert (images.shape, images.dtype) == ((32, 3, 5, 7), torch.float32)


def test_its_generator_depends_on_the_sample_and_epoch_and_not_on_the_threads(records):
    def noise(image, rng):
        return rng.integers(0, 256, image.shape, np.uint8)

    one, four = (Loader(records, 16, transforms=[*AUGMENT, noise], num_workers=n) for n in (0, 4))
    first = images_of(one)
    assert np.array_equal(first, images_of(four))
    assert len({image.tobytes() for image in first + images_of(four)}) == 320


def test_its_error_names_it_and_the_sample(records):
    def picky(image):
        if not np.ptp(image, axis=2).any():
            raise ValueError("grey")
        return image

    with pytest.raises(LoaderError, match=r"Sample 80 \(photographer/00.jpg\).*picky") as caught:
        list(Loader(records, 16, transforms=[T.Resize((64, 64)), picky]))
    assert isinstance(caught.value.__cause__, ValueError)


def test_only_the_last_function_may_give_something_else_than_an_image(records):
    [(plain, _)], [(scaled, _)] = (
        Loader(records, 160, transforms=[*AUGMENT, *more]) for more in ([], [lambda x: x / 2])
    )
    assert torch.equal(scaled, plain.double() / 2)
    with pytest.raises(LoaderError, match=r"<lambda> must give uint8 .* not torch.float64"):
        Loader(records, 16, transforms=[*AUGMENT, lambda image: image / 255, T.CenterCrop(3)])
    with pytest.raises(LoaderError, match="must give an image or one tensor, not a tuple"):
        Loader(records, 16, transforms=[*AUGMENT, lambda image: (image, image)])
    with pytest.raises(LoaderError, match=r"Sample \d+.*returned .*, but returned .* first tried"):
        list(Loader(records, 16, transforms=[*AUGMENT, lambda image: np.unique(image) / 2]))


MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)


@pytest.mark.parametrize(
    "compose",
    [
        v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
        v1.Compose([v1.Resize((20, 30)), v1.RandomHorizontalFlip(1), v1.ToTensor()]),
        v1.Compose([v1.Resize((9, 9), v1.InterpolationMode.LANCZOS), v1.Pad(2), v1.ToTensor()]),
        v1.Compose([lambda x: x.convert("L"), v1.CenterCrop(32), v1.ToTensor()]),
        v1.Compose([v1.CenterCrop(32), v1.Grayscale(), v1.ToTensor(), v1.Normalize(0.5, 0.5)]),
        v1.Compose(
            [
                v1.CenterCrop(32),
                v1.ToTensor(),
                v1.Normalize(MEAN, STD),
                v1.Pad(1),
                v1.Lambda(torch.flatten),
            ]
        ),
        v1.Compose([v1.CenterCrop(32), v1.ToTensor(), v1.ToPILImage(), v1.Pad(1), v1.ToTensor()]),
        v1.Compose(
            [
                v1.Resize(40),
                v1.FiveCrop(32),
                lambda crops: torch.stack([v1.ToTensor()(c) for c in crops]),
            ]
        ),
        v2.Compose(
            [
                v2.ToImage(),
                v2.Resize((32, 32), antialias=False),
                v2.ToDtype(torch.float32, scale=True),
            ]
        ),
        v2.Compose(
            [
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Compose([v2.Resize(40), v2.CenterCrop(32)]),
                v2.Normalize(MEAN, STD),
            ]
        ),
    ],
)
def test_a_torchvision_compose_keeps_its_meaning(tmp_path, compose):
    """The pixels are raw, since a JPEG is resized as YCbCr, which would blur the comparison."""
    ((images, _),) = Loader(write(VAL, tmp_path / "a", write_mode="raw"), 40, transforms=compose)
    wanted = torch.stack([image for image, _ in ImageFolder(VAL, compose)])
    torch.testing.assert_close(images, wanted, rtol=0, atol=2 / 255 / min(STD))


def test_the_usual_recipes_are_all_native():
    for m in (v1, v2):
        steps = [
            m.RandomResizedCrop(32, interpolation=m.InterpolationMode.BICUBIC),
            m.RandomCrop(32, (1, 2, 3, 4), padding_mode="reflect"),
            m.RandomApply([m.ColorJitter(0.4, hue=0.1)], 0.8),
            m.RandAugment(3, 7, fill=9),
            m.TrivialAugmentWide(interpolation=m.InterpolationMode.BILINEAR),
            m.PILToTensor(),
            m.ConvertImageDtype(torch.float16),
            m.Normalize(MEAN, STD),
            m.RandomErasing(0.1, value="random"),
            v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=8), v2.CutMix(num_classes=8)]),
        ]
        assert Loader(VAL, transforms=m.Compose(steps)).transforms == (
            T.RandomResizedCrop(32, interpolation="bicubic"),
            T.RandomCrop(32, (1, 2, 3, 4), padding_mode="reflect"),
            T.ColorJitter(0.4, hue=0.1, p=0.8),
            T.RandAugment(3, 7, fill=9),
            T.TrivialAugmentWide(interpolation="bilinear"),
            T.Normalize(MEAN, STD, dtype="float16"),
            T.RandomErasing(0.1, value="random"),
            T.RandomChoice(
                [T.MixUp(alpha=0.2, num_classes=8), T.CutMix(num_classes=8)], [0.5, 0.5]
            ),
        )


def test_a_cast_to_uint8_leaves_the_crop_fused():
    steps = [v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.RandomResizedCrop(32)]
    assert Loader(VAL, transforms=v2.Compose(steps)).transforms == (T.RandomResizedCrop(32),)


def test_steps_that_draw_from_a_global_generator_are_named_and_probing_spares_it():
    compose = v2.Compose(
        [
            v2.CenterCrop(32),
            v2.RandomPerspective(),
            v2.JPEG((50, 50)),
            v2.RandomVerticalFlip(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, True),
        ]
    )
    before = torch.get_rng_state()
    loader = Loader(VAL, transforms=compose)
    assert torch.equal(before, torch.get_rng_state())
    lines = [
        re.sub(r"(?<=\w)\(.*?\)(?= \(|$)", "", line.strip())
        for line in loader.explain().splitlines()
    ]
    assert lines == [
        "image:",
        "fused with decoding: CenterCrop",
        "in Python, with the GIL: RandomPerspective (draws from a global generator, so it cannot "
        "be repeated)",
        "It has no native counterpart.",
        "in Python, with the GIL: JPEG (draws from a global generator, so it cannot be repeated)",
        "It has no native counterpart.",
        "native: RandomVerticalFlip",
        "fused with the copy into the batch: Normalize",
    ]
    with pytest.warns(LoaderWarning, match="not be exact.*RandomPerspective"):
        loader.load_state_dict(loader.state_dict())


def test_trying_a_new_size_does_not_wind_back_a_generator_that_is_in_use(tmp_path):
    path = write([np.zeros((n, 9, 3), np.uint8) for n in range(5, 10)], tmp_path / "a")
    drawn = []

    def draw(image):
        drawn.append(random.random())
        return image

    batches = iter(Loader(path, transforms=[draw], num_workers=0))
    next(batches)
    drawn.clear()
    list(batches)
    assert len(set(drawn)) == len(drawn) > 4


def test_albumentations_keeps_its_meaning(tmp_path):
    pipeline = A.Compose([A.Resize(20, 30), A.InvertImg(p=1), A.Normalize(), A.ToTensorV2()])
    [(images, _)] = Loader(write(VAL, tmp_path / "a", write_mode="raw"), 40, transforms=pipeline)
    wanted = torch.stack(
        [pipeline(image=np.array(image))["image"] for image, _ in ImageFolder(VAL)]
    )
    torch.testing.assert_close(images, wanted, rtol=0, atol=1.01 / 255 / 0.224)


class InPython(A.Compose):
    """A subclass is not translated."""


def test_albumentations_is_seeded_by_sample_and_its_steps_draw_apart(tmp_path):
    path = write(
        [np.arange(12, dtype=np.uint8).reshape(2, 2, 3)] * 400, tmp_path / "a", write_mode="raw"
    )
    pipeline = InPython([A.HorizontalFlip(), A.OneOf([A.VerticalFlip()])])
    one, four = (images_of(Loader(path, 16, transforms=[pipeline], num_workers=n)) for n in (0, 4))
    assert np.array_equal(one, four)
    assert np.bincount([image[0, 0, 0] // 3 for image in one]) == pytest.approx([100] * 4, abs=30)


def test_our_normalize_can_follow_torchvisions_scaling():
    crop, normalize = T.CenterCrop(32), T.Normalize(MEAN, STD)
    assert Loader(VAL, transforms=[crop, v1.ToTensor(), normalize]).transforms == (crop, normalize)
