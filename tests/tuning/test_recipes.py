"""Fidelity, caps and validation, for other libraries' recipes."""

import json
import random
import tomllib
import warnings

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image
from timm.data import create_transform
from torchvision import transforms as v1

import workbench as wb
from benchmarks.recipes import for_our_loader
from loaders import Loader, LoaderWarning
from loaders import transforms as T
from loaders.settings import LoadSettings
from tests.made_up import made_up_study
from tests.support import AUGMENT, BRIEF, VAL, psnr_db
from workbench.tuning import advice

LOSSY = {"jpeg_quality": 50, "max_short_side": 128, "num_workers": 1, "sample_size": 16}


class InPython(A.Compose):
    """A subclass is not translated."""


def timm_recipe():
    """timm's recipe with a subclass for each of its own steps, which keeps those in Python."""
    recipe = create_transform(
        224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    )
    for step in recipe.transforms:
        if type(step).__module__.startswith("timm") and "Tensor" not in type(step).__name__:
            step.__class__ = type(type(step).__name__, (type(step),), {})
    return recipe


def planned(transforms, **options):
    return wb.sweep(VAL, transforms=transforms, sample_size=4, start=False, **options)._result


def epochs_are_alike(loader):
    first, second = ([images for images, _ in loader] for _ in range(2))
    return all(map(torch.equal, first, second))


def test_timms_recipe_gets_a_true_fidelity_and_a_fixed_validation(tmp_path, untimed):
    recipe, options = timm_recipe(), LOSSY | BRIEF | {"scratch": tmp_path}
    study = wb.sweep(VAL, transforms=recipe, **options)
    native = wb.sweep(VAL, transforms=[T.RandomResizedCrop(224)], **options)
    assert 20 < study.pick(1).psnr_db == native.pick(1).psnr_db < 33
    assert "stand-in: a random resized crop to 224 x 224" in repr(study.pick(1))

    with warnings.catch_warnings(action="error", category=LoaderWarning):
        config = study.pick(0).export(tmp_path / "loader.toml")
        val = Loader.from_config(config, VAL, split="val", functions=[recipe], num_workers=2)
    assert epochs_are_alike(val)
    evaluation = create_transform(224, interpolation="bilinear")
    wanted = evaluation(Image.open(min(VAL.glob("*/*"))).convert("RGB"))
    assert psnr_db(58 * next(iter(val))[0][0], 58 * wanted) > 40


def test_a_random_step_that_cannot_be_left_out_is_named_everywhere(tmp_path, untimed):
    recipe = InPython([A.Resize(32, 32), A.HorizontalFlip(), A.Normalize(), ToTensorV2()])
    choice = wb.sweep(VAL, transforms=recipe, scratch=tmp_path, **LOSSY | BRIEF).pick(0)
    assert "Validation can differ between epochs" in repr(choice)
    with pytest.warns(LoaderWarning, match="keeps albumentations"):
        config = choice.export(tmp_path / "loader.toml")
    assert "WARNING: these steps are still random" in config.read_text()
    with pytest.warns(LoaderWarning, match="are random: albumentations"):
        val = Loader.from_config(config, VAL, split="val", functions=[recipe], num_workers=1)
    assert not epochs_are_alike(val)


def seldom_flip(image):
    return image[:, ::-1] if random.random() < 1e-6 else image


class Speckle:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __call__(self, image):
        return image // self.generator.integers(1, 9, dtype=np.uint8)


class GaussianDenoise:
    def __call__(self, image):
        return image // 2


def fixed_noise(image):
    return image ^ np.random.default_rng(0).integers(0, 2, image.shape, np.uint8)


CENTRE = ["Resize", "CenterCrop"]


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ([*AUGMENT, seldom_flip], CENTRE),
        ([*AUGMENT, Speckle()], CENTRE),
        ([*AUGMENT, InPython([A.Blur(p=1e-6)])], CENTRE),
        ([*AUGMENT, GaussianDenoise()], [*CENTRE, "GaussianDenoise(...)"]),
        ([*AUGMENT, fixed_noise], [*CENTRE, "fixed_noise"]),
        (InPython([A.RandomResizedCrop((64, 64))]), CENTRE),
        (InPython([A.RandomCrop(64, 64)]), ["CenterCrop"]),
        (InPython([A.Resize(64, 64)]), ["albumentations(Resize)"]),
    ],
)
def test_validation_keeps_just_the_functions_that_prove_to_be_fixed(train, val):
    recipe = planned(train).recipe
    assert [step.get("label", step["name"]) for step in recipe.derived_val_transforms] == val
    assert recipe.random_val_steps == []


def to_bgr_and_flip(image):
    return image[:, :: random.choice([1, -1]), ::-1]


@pytest.mark.parametrize(
    "train",
    [
        [*AUGMENT, to_bgr_and_flip],
        [*AUGMENT, InPython([A.ToGray(p=1), A.HorizontalFlip()])],
        [InPython([A.LongestMaxSize(64), A.PadIfNeeded(64, 64), A.HorizontalFlip()])],
        [InPython([A.PadIfNeeded(600, 600), A.RandomCrop(600, 600)])],  # The samples are smaller.
    ],
)
def test_a_random_function_that_also_does_something_fixed_is_kept_and_named(train):
    recipe = planned(train).recipe
    assert recipe.derived_val_transforms[-1] == recipe.transforms[-1]
    assert recipe.random_val_steps == [recipe.transforms[-1]["label"]]


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (lambda x: cv2.UMat(np.asarray(x)), lambda x: x.get()),
        (lambda x: (np.asarray(x) for _ in range(2)), lambda x: next(x)),
        (lambda x: (np.asarray(x), []), lambda x: x[0]),
        (lambda x: torch.ones(3, 8, 8, requires_grad=True) * 2, lambda x: x.detach()),
    ],
)
def test_functions_may_pass_anything_to_one_another(there, back):
    there.__name__, back.__name__ = "there", "back"
    recipe = planned(v1.Compose([v1.RandomResizedCrop(8), there, back])).recipe
    assert [step["label"] for step in recipe.derived_val_transforms[2:]] == ["there", "back"]
    assert recipe.random_val_steps == []


def test_validation_transforms_that_are_random_get_a_warning(tmp_path, records):
    assert planned(AUGMENT, val_transforms=[*AUGMENT, Speckle()]).recipe.random_val_steps == [
        "RandomResizedCrop",
        "RandomHorizontalFlip",
        "Speckle(...)",
    ]
    config = tmp_path / "loader.toml"
    steps = '{name = "RandomCrop", size = 8}, {name = "Function", label = "seldom_flip"}'
    config.write_text(f"[load]\ntransforms = [{steps}]")
    with pytest.warns(LoaderWarning, match=r"are random: seldom_flip\."):
        Loader.from_config(config, records, split="val", functions=[seldom_flip])


def test_looking_at_functions_leaves_the_users_generators_alone():
    recipe = timm_recipe()
    before = random.getstate(), torch.get_rng_state().tolist()
    planned(recipe)
    assert before == (random.getstate(), torch.get_rng_state().tolist())


def test_an_output_that_is_no_image_is_judged_on_the_usual_crop():
    def patches(image):
        return np.asarray(Image.fromarray(image).resize((32, 32)), np.float32).reshape(16, 192)

    result = planned([patches])
    assert result.recipe.python_size == (224, 224)
    assert "stand-in" in result.notes[0]
    assert planned(v1.Compose([v1.RandomResizedCrop(64), v1.ToTensor(), abs])).notes == []


@pytest.mark.parametrize(
    ("transforms", "may_cap"),
    [
        ([T.RandomCrop(128), T.Resize(96)], False),
        ([T.Resize(96), T.RandomCrop(64)], True),
        ([T.RandomTranslate(8), T.Resize((64, 64))], False),
        ([T.Views([[T.RandomResizedCrop(64)], [T.RandomCrop(32)]])], False),
        ([seldom_flip, T.RandomCrop(64)], False),
        (InPython([A.RandomCrop(128, 128), A.Resize(64, 64), A.Normalize()]), False),
        (InPython([A.RandomResizedCrop((64, 64)), A.ColorJitter(), A.Normalize()]), True),
        (create_transform(64, is_training=True, auto_augment="rand-m9"), True),
    ],
)
def test_the_sweep_and_the_profiler_agree_on_a_cap(transforms, may_cap):
    in_sweep = any("max_short_side" in v.write for v in planned(transforms).variants[1:])
    in_advice = bool(advice._cap_for(LoadSettings(transforms=transforms).transforms))
    assert in_sweep == in_advice == may_cap


def test_a_study_that_judged_single_pixels_shows_no_such_figure(tmp_path):
    path = made_up_study().save(tmp_path / "study.json")
    stored = json.loads(path.read_text())
    stored["recipe"]["python_size"] = [1, 1]
    path.write_text(json.dumps(stored))
    study = wb.load(path)
    assert study.to_frame().query("write_mode != 'unconverted'").psnr_db.isna().all()
    assert study.recommend().write is None
    assert not study.pick(3).qualifies
    page = study.pick(3).report(tmp_path / "report.html").read_text()
    assert "measured this study&#39;s fidelity wrongly" in page
    assert "40.0 dB" not in page
    assert tomllib.loads(study.pick(3).export(tmp_path / "a.toml").read_text())["write"]


@pytest.mark.parametrize(
    ("name", "evaluation"),
    [
        ("timm", create_transform(224, interpolation="bicubic")),
        ("dino", create_transform(224, interpolation="bicubic")),
        ("albumentations", [T.Resize(256, "linear"), T.CenterCrop(224), A.Normalize()]),
    ],
)
def test_a_translated_recipe_is_exported_whole(tmp_path, untimed, name, evaluation):
    recipe = for_our_loader(name)
    study = wb.sweep(VAL, transforms=recipe, scratch=tmp_path, **LOSSY | BRIEF)
    assert "stand-in" not in repr(study.pick(1))
    assert 20 < study.pick(1).psnr_db < 33
    with warnings.catch_warnings(action="error", category=LoaderWarning):
        config = study.pick(0).export(tmp_path / "loader.toml")
        train, val = (
            Loader.from_config(config, VAL, split=split, num_workers=2)
            for split in ("train", "val")
        )
    assert train.transforms == Loader(VAL, transforms=recipe).transforms
    assert epochs_are_alike(val)
    wanted, _ = next(iter(Loader(VAL, 4, transforms=evaluation)))
    assert psnr_db(58 * next(iter(val))[0], 58 * wanted) > 45


def test_the_python_steps_of_a_pipeline_come_back_from_the_pipeline(tmp_path, untimed):
    choice = A.OneOf([A.Emboss((0.1, 0.2)), A.Emboss((0.6, 0.7)), A.Blur()])
    recipe = A.Compose([A.RandomResizedCrop((32, 32)), choice, A.Normalize()])
    study = wb.sweep(VAL, transforms=recipe, scratch=tmp_path, **LOSSY | BRIEF)
    config = study.pick(0).export(tmp_path / "loader.toml")
    train = Loader.from_config(config, VAL, functions=[recipe], order="sequential", num_workers=1)
    assert torch.equal(next(iter(train))[0], next(iter(Loader(VAL, 4, transforms=recipe)))[0])
    assert "Python" not in Loader.from_config(config, VAL, split="val", num_workers=1).explain()


def test_a_config_that_names_a_whole_pipeline_still_runs_it_whole(tmp_path):
    steps = [A.Resize(32, 32), A.Rotate(p=1)]
    config = tmp_path / "loader.toml"
    step = '{name = "Function", label = "albumentations(Resize, Rotate)", takes = "albumentations"}'
    config.write_text(f"[load]\nbatch_size = 8\ntransforms = [{step}]")
    stored = Loader.from_config(config, VAL, functions=[A.Compose(steps)])
    subclass = Loader(VAL, 8, transforms=InPython(steps))
    assert torch.equal(next(iter(stored))[0], next(iter(subclass))[0])
