"""Python functions and torchvision steps among the transforms."""

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from loaders import Loader, LoaderError
from loaders import transforms as T
from tests.support import AUGMENT, VAL, images_of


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


def test_a_result_that_is_not_an_image_is_refused(records):
    with pytest.raises(LoaderError, match=r"<lambda> must give uint8 .* not float64"):
        list(Loader(records, 16, transforms=[*AUGMENT, lambda image: image / 255]))


MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)


@pytest.mark.parametrize(
    "compose",
    [
        v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
        v1.Compose([v1.Resize((20, 30)), v1.RandomHorizontalFlip(1), v1.ToTensor()]),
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
def test_a_torchvision_compose_keeps_its_meaning(monkeypatch, compose):
    monkeypatch.setenv("LOADERS_TURBOJPEG", "none")
    ((images, _),) = Loader(VAL, 40, transforms=compose)
    wanted = torch.stack([image for image, _ in ImageFolder(VAL, compose)])
    torch.testing.assert_close(images, wanted, rtol=0, atol=2 / 255 / min(STD))


@pytest.mark.parametrize(
    "step", [v1.ColorJitter(), v2.Resize(8, v2.InterpolationMode.BICUBIC), v2.Normalize(MEAN, STD)]
)
def test_torchvision_steps_that_have_no_translation_are_refused_by_name(step):
    with pytest.raises(LoaderError, match=f"cannot run torchvision's {type(step).__name__}"):
        Loader(VAL, transforms=v2.Compose([step]))
