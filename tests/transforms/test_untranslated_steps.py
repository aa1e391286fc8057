"""Recipes that ran wholly in Python in release 0.1.0, and must still run when translated."""

import albumentations as A
import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from loaders.config import with_functions
from loaders.introspection import from_json, functions_by_label, to_json, without_randomness
from loaders.transforms.compiler.checking import checked_chain
from tests.support import VAL, photo, write
from tests.transforms.common import MEAN, STD, python_steps

pytestmark = pytest.mark.filterwarnings("ignore:Using lambda is incompatible")


def with_lambdas(*last_steps):
    halve = A.Lambda(image=lambda image, **_: image // 2)
    brighten = A.Lambda(image=lambda image, **_: image + 100)
    return A.Compose([A.Resize(16, 16), halve, A.VerticalFlip(1), brighten, *last_steps])


def negated(image, **_):
    return -image


def first_images(transforms):
    return next(iter(Loader(VAL, 4, transforms=transforms)))[0]


@pytest.mark.parametrize("last_steps", [[], [A.ToFloat(), A.Lambda(negated)]])
def test_lambdas_that_look_alike_are_found_again_from_a_file(last_steps):
    saved = to_json(checked_chain(with_lambdas(*last_steps)))
    assert "0x" not in str(saved)
    restored = with_functions(from_json(saved), [with_lambdas(*last_steps)])
    plain = first_images([T.Resize((16, 16), "linear"), T.RandomVerticalFlip(1)]) // 2 + 100
    assert torch.allclose(first_images(restored), -plain.float() / 255 if last_steps else plain)


def test_two_pipelines_may_share_steps_and_hold_different_lambdas():
    train = with_lambdas(A.Emboss(), A.OneOf([A.Lambda(lambda image, **_: ~image), A.NoOp()]))
    val = with_lambdas(A.Emboss())
    chains = [*checked_chain(train), *checked_chain(val), *checked_chain(train)]
    assert len(functions_by_label(chains)) == 3 + 2 + 1


def test_lambdas_that_nothing_tells_apart_are_refused():
    with pytest.raises(LoaderError, match="Two different functions are called Lambda"):
        functions_by_label([*checked_chain(with_lambdas()), *checked_chain(with_lambdas())])


def test_a_label_holds_the_arguments_that_the_library_keeps_elsewhere():
    params = [A.BboxParams("pascal_voc", min_area=area) for area in (1, 2)]
    steps = [python_steps(A.Compose([A.VerticalFlip()], p)) for p in params]
    assert len({function.label for [function] in steps}) == 2


@pytest.mark.parametrize(
    "recipe",
    [
        v1.Compose([v1.Resize((8, 8)), v1.RandomApply([v1.Grayscale()]), v2.RGB(), v1.ToTensor()]),
        v2.Compose([v2.Resize((8, 8)), v2.RandomChoice([v2.Grayscale(), v2.Identity()]), v2.RGB()]),
        A.Compose([A.Resize(8, 8), A.OneOf([A.ToGray(1), A.NoOp()], p=1), A.ToRGB(p=1)]),
        A.Compose([A.Resize(8, 8), A.ToGray(1, p=0.5), A.ToRGB(p=1), A.ToTensorV2()]),
    ],
)
@pytest.mark.filterwarnings("ignore:The image is already an RGB")
def test_the_channels_may_depend_on_a_draw_if_a_later_step_evens_them_out(tmp_path, recipe):
    path = write([photo(20, 20)] * 48, tmp_path / "a", write_mode="raw")
    [(images,)] = Loader(path, 48, transforms=recipe)
    assert images.shape == (48, 3, 8, 8)
    assert {torch.equal(image[0], image[2]) for image in images} == {True, False}


@pytest.mark.parametrize("channels", [1, 4])
def test_values_for_rgb_fit_other_images_as_in_albumentations(tmp_path, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 20, channels), np.uint8)
    types = {"image": fields.Image(channels)}
    path = write([(pixels,)], tmp_path / "a", fields=types, write_mode="raw")
    padding = [A.Pad(2, fill=(7, 7, 7))] if channels == 1 else []
    pipeline = A.Compose([*padding, A.Normalize(MEAN, STD), A.ToTensorV2()])
    assert python_steps(pipeline) == []
    [([image],)] = Loader(path, transforms=pipeline)
    assert torch.allclose(image, pipeline(image=pixels)["image"], atol=1e-5)


@pytest.mark.parametrize(
    ("step", "is_kept"),
    [
        (v2.RandomRotation((90, 90)), True),
        (v2.RandomRotation(90), False),
        (v2.RandomAffine(0, scale=(2, 2)), True),
        (v2.RandomAffine(0, translate=(0.1, 0.1)), False),
        (v2.RandomVerticalFlip(1), True),
        (A.Rotate((90, 90), p=1), True),
        (A.Rotate((90, 90), p=0.5), False),
        (A.Transpose(1), True),
        (A.RandomRotate90(1), False),
    ],
)
def test_validation_keeps_a_step_that_always_does_the_same(step, is_kept):
    chain = list(checked_chain([step]))
    assert without_randomness(chain, {}) == (chain if is_kept else [])
