"""RandomApply and RandomChoice around any steps."""

import itertools

import numpy as np
import pytest
import torch
from timm.data import Mixup
from torchvision.transforms import v2

from loaders import Loader, LoaderError, transform
from loaders import transforms as T
from loaders.introspection import (
    cap_changes_crops,
    crop_box,
    from_json,
    to_json,
    transform_costs_s,
    without_randomness,
)
from loaders.transforms.compiler.checking import checked_chain
from tests.support import AUGMENT, write

SAMPLES = 2000


def adding(amount):
    return lambda image: image + amount


@pytest.fixture
def zeros(tmp_path):
    return write([np.zeros((4, 4, 3), np.uint8)], tmp_path / "a", write_mode="raw")


def shares_of_levels(path, recipe, **options):
    [(images,)] = Loader(path, SAMPLES, transforms=recipe, sampler=[0] * SAMPLES, **options)
    levels, counts = images[:, 0, 0, 0].unique(return_counts=True)
    return dict(zip(levels.tolist(), (counts / SAMPLES).tolist(), strict=True))


def test_nested_choices_of_functions_and_native_steps_draw_apart(zeros):
    inner = T.RandomChoice([adding(1), [adding(2), T.RandomInvert(1)], adding(9)], [3, 1, 0])
    recipe = [T.RandomApply([inner, T.RandomApply([adding(1)], 0.2)], 0.5)]
    wanted = {0: 0.5, 1: 0.3, 2: 0.075, 253: 0.1, 254: 0.025}
    one, two = (shares_of_levels(zeros, recipe, num_workers=n) for n in (0, 2))
    assert one == two == pytest.approx(wanted, abs=0.03)


def test_a_choice_of_crops_stays_fused_with_decoding(records):
    crops = v2.RandomChoice([v2.RandomResizedCrop(32), v2.Resize((32, 32)), v2.CenterCrop(32)])
    loader = Loader(records, 16, transforms=[crops, v2.RandomApply([v2.RandomRotation(9)])])
    assert loader.explain().splitlines()[1:] == [
        "  fused with decoding: RandomResizedCrop, Resize, CenterCrop",
        "  native: RandomRotation",
    ]
    assert {images.shape[1:] for images, _ in loader} == {(3, 32, 32)}


def test_an_optional_mix_gives_rows_of_labels_in_every_batch(records):
    loader = Loader(records, 4, transforms=[*AUGMENT, T.RandomApply([T.MixUp()])], order="random")
    labels = torch.stack([labels for _, labels in loader])
    assert labels.shape == (40, 4, 8)
    assert 8 < (labels.amax(2) == 1).all(1).sum() < 32
    assert "on the whole batch: RandomApply" in loader.explain()


def test_a_choice_survives_a_file_and_has_a_validation_form():
    crops = T.RandomChoice([T.CenterCrop(32), [T.Pad(2), T.RandomResizedCrop(32)]], [1, 2])
    chain = checked_chain([crops, T.RandomApply([T.Grayscale(3)]), T.RandomApply([T.Pad(1)], 1)])
    assert tuple(from_json(to_json(chain))) == chain
    assert without_randomness(chain, {}) == [T.Pad(2), T.Resize(37), T.CenterCrop(32), T.Pad(1)]


def test_the_tuner_sees_the_crops_inside_a_choice():
    chain = checked_chain([T.RandomChoice([T.CenterCrop(20), T.Resize((20, 20))]), T.Transpose()])
    boxes = {crop_box(chain, 40, 80, key).box for key in range(20)}
    assert boxes == {(0.375, 0.25, 0.625, 0.75), (0, 0, 1, 1)}
    assert cap_changes_crops(chain, {})
    assert cap_changes_crops([T.Transpose(), T.CenterCrop(20)], {})
    assert not cap_changes_crops([T.Transpose(), T.Resize(20), T.CenterCrop(20)], {})


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [T.RandomApply([])], "takes a list of transforms"),
        (lambda: [T.RandomApply(T.Pad(1))], "takes a list of transforms"),
        (lambda: [T.RandomApply([T.Normalize(0, 1)])], "Normalize cannot be inside"),
        (lambda: [T.RandomChoice([T.FiveCrop(2), T.Pad(1)])], "FiveCrop cannot be inside"),
        (lambda: [T.RandomChoice([T.MixUp(), T.Pad(1)])], "all on whole batches"),
        (lambda: [T.RandomChoice([v2.MixUp(), T.Pad(1)])], "all on whole batches"),
        (lambda: [T.RandomChoice([T.Pad(1)], [0])], "sum of RandomChoice's p"),
        (lambda: [T.RandomApply([T.Grayscale()])], "channels must not depend"),
        (lambda: [T.RandomApply([lambda image: image / 2])], "must give uint8"),
        (lambda: [T.RandomApply([T.MixUp()]), T.Pad(1)], "must come last"),
    ],
)
def test_what_cannot_be_chosen_is_refused(records, steps, message):
    with pytest.raises(LoaderError, match=message):
        Loader(records, transforms=steps())


def test_one_image_may_come_out_at_a_random_size():
    image = np.zeros((40, 60, 3), np.uint8)
    sizes = {transform(image, [T.RandomResize(20, 22)], seed=n).shape[1:] for n in range(12)}
    assert sizes == {(20, 30), (21, 31)}
    views = transform(image, [T.Views([[T.Transpose()]] * 12)])
    assert {view.shape for view in views} == {(3, 40, 60), (3, 60, 40)}


def test_a_steps_cost_is_spread_over_the_images_that_skip_it(zeros, monkeypatch):
    monkeypatch.setattr("time.perf_counter", itertools.count().__next__)  # Each call takes 1 s.
    recipe = [T.RandomApply([np.copy], 0.25)]
    loader = Loader(zeros, SAMPLES, transforms=recipe, sampler=[0] * SAMPLES, num_workers=0)
    list(loader)
    assert transform_costs_s(loader) == {"copy": pytest.approx(0.25, abs=0.03)}


def test_mixing_can_be_switched_off_between_epochs(records):
    mixup = Mixup(num_classes=8, label_smoothing=0)
    loader = Loader(records, 16, shuffle=True, transforms=[*AUGMENT, mixup])
    assert any(labels.amax(1).min() < 1 for _, labels in list(loader))
    mixup.mixup_enabled = False
    assert all(labels.amax(1).min() == 1 for _, labels in loader)
