"""Whole recipes from other libraries: they run natively, follow the seed, and resume exactly."""

import pickle
import warnings

import pytest
import torch
from PIL import Image
from timm.data import Mixup, create_transform
from torchvision import transforms as v1
from torchvision.transforms import v2

from benchmarks.recipes import RECIPES, for_our_loader
from loaders import Loader, LoaderError
from loaders import transforms as T
from loaders.introspection import (
    describe,
    from_json,
    random_transforms,
    to_json,
    without_randomness,
)
from tests.support import VAL
from tests.transforms.common import MEAN, STD, python_steps


def tensors_of(batch):
    images, labels = batch
    return [*images, labels] if isinstance(images, list) else [images, labels]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_needs_no_python_and_resumes_exactly(name):
    recipe = for_our_loader(name) + [Mixup(0.8, 1.0, num_classes=8)] * (name == "timm")
    first = Loader(VAL, 8, transforms=recipe, order="random", seed=3, num_workers=2)
    batches = iter(first)
    next(batches)
    second = pickle.loads(pickle.dumps(Loader(VAL, 8, transforms=recipe, order="random", seed=3)))
    with warnings.catch_warnings(action="error"):
        second.load_state_dict(first.state_dict())
    for one, other in zip(batches, second, strict=True):
        assert all(map(torch.equal, tensors_of(one), tensors_of(other)))
    assert not any(timing.jobs["python_calls"].any() for timing in describe(first).timeline)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"auto_augment": "3a", "color_jitter": 0.3},
        {
            "auto_augment": "rand-m7-n3-mstd0.5-inc1",
            "re_prob": 0.2,
            "re_mode": "rand",
            "re_count": 3,
        },
        {"auto_augment": "original", "interpolation": "random", "vflip": 0.5},
        {"auto_augment": "augmix-m5-w4-d2"},
        {"train_crop_mode": "rkrr", "interpolation": "random"},
        {"color_jitter_prob": 0.8, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
        {"use_prefetcher": True},
    ],
)
def test_all_that_timm_trains_with_is_native_and_has_a_validation_form(options):
    recipe = create_transform(48, is_training=True, **options)
    assert python_steps(recipe) == []
    train = Loader(VAL, 8, transforms=recipe)
    assert tuple(from_json(to_json(train.transforms))) == train.transforms
    fixed = without_randomness(train.transforms, {})
    assert random_transforms(fixed, {}) == []
    ours, for_validation = (next(iter(n))[0] for n in (train, Loader(VAL, 8, transforms=fixed)))
    theirs = recipe(v1.ToPILImage()(torch.zeros(3, 60, 70)))
    assert {(images.shape, images.dtype) for images in (ours[0], for_validation[0], theirs)} == {
        (theirs.shape, theirs.dtype)
    }


@pytest.mark.parametrize("m", [v1, v2])
def test_simclr_is_native_with_its_blur_before_or_after_the_scaling(m):
    steps = [m.RandomResizedCrop(32), m.RandomApply([m.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8)]
    blur = m.RandomApply(torch.nn.ModuleList([m.GaussianBlur(3), m.RandomGrayscale()]))
    floats = [m.PILToTensor(), m.ConvertImageDtype(torch.float32)]
    early, late = (
        Loader(VAL, transforms=m.Compose([*steps, *middle, m.Normalize(MEAN, STD)])).transforms
        for middle in ([blur, *floats], [*floats, blur])
    )
    assert early == late
    assert early[2] == T.RandomApply([T.GaussianBlur(3), T.RandomGrayscale()])


class OwnBlur(v2.GaussianBlur):
    pass


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v2.RandomApply([OwnBlur(3)])], "It is a subclass of GaussianBlur"),
        ([v2.Resize(20, v2.InterpolationMode.LANCZOS)], "cannot be 'lanczos'"),
        ([v1.ToTensor(), v1.RandomRotation(9, fill=1)], "RandomRotation gets floats"),
        ([create_transform(32, interpolation="hamming")], "cannot be 'hamming'"),
    ],
)
def test_explain_says_why_a_step_stays_in_python(steps, reason):
    loader = Loader(VAL, 4, transforms=v2.Compose([v2.CenterCrop(40), *steps]))
    assert reason in loader.explain()
    assert "fused with decoding: CenterCrop" in loader.explain()
    assert len(next(iter(loader))[0]) == 4


class OwnMixUp(v2.MixUp):
    pass


@pytest.mark.parametrize(
    ("mix", "reason"), [(Mixup(mode="half"), "cannot be 'half'"), (OwnMixUp(), "subclass of MixUp")]
)
def test_a_mix_without_a_translation_is_refused(mix, reason):
    with pytest.raises(LoaderError, match=f"{reason}.*training loop"):
        Loader(VAL, 4, transforms=[create_transform(32), mix])


@pytest.mark.parametrize("m", [v1, v2])
@pytest.mark.parametrize("bicubic", [3, Image.BICUBIC, v2.InterpolationMode.BICUBIC])
def test_an_interpolation_may_be_one_of_pillows_numbers(m, bicubic):
    steps = [m.RandomResizedCrop(32, interpolation=bicubic), m.RandomRotation(9, bicubic)]
    assert [t.interpolation for t in Loader(VAL, transforms=steps).transforms] == ["bicubic"] * 2
