"""Released names must keep working, so the public ones are pinned here."""

import dataclasses
import re

import pytest

import loaders
import workbench
from tests.support import ROOT, run_python
from workbench.api.study import SweepPlan, TrialRecord
from workbench.views.ladder import Rung


def test_the_public_names():
    assert loaders.__all__ == [
        "Dataset",
        "Loader",
        "LoaderError",
        "LoaderWarning",
        "Table",
        "WriteSummary",
        "fields",
        "join",
        "transform",
        "transforms",
        "write",
    ]
    assert loaders.fields.__all__ == [
        "Array",
        "Boxes",
        "Bytes",
        "Field",
        "Float",
        "Image",
        "Int",
        "Json",
        "Mask",
        "Raster",
        "Text",
    ]
    assert loaders.transforms.__all__ == [
        "CLAHE",
        "Affine",
        "AugMix",
        "AutoAugment",
        "Blur",
        "CenterCrop",
        "ChannelShuffle",
        "CoarseDropout",
        "ColorJitter",
        "CutMix",
        "Cutout",
        "Equalize",
        "FiveCrop",
        "GaussNoise",
        "GaussianBlur",
        "Grayscale",
        "HueSaturationValue",
        "InvertImg",
        "LongestMaxSize",
        "MaskDtype",
        "MedianBlur",
        "MixUp",
        "MotionBlur",
        "Normalize",
        "OneHot",
        "OpenCVColorJitter",
        "OpenCVGaussianBlur",
        "Pad",
        "PadIfNeeded",
        "Posterize",
        "RGBShift",
        "RandAugment",
        "RandomAdjustSharpness",
        "RandomAffine",
        "RandomApply",
        "RandomAutocontrast",
        "RandomBrightnessContrast",
        "RandomChannelPermutation",
        "RandomChoice",
        "RandomCrop",
        "RandomEqualize",
        "RandomErasing",
        "RandomGamma",
        "RandomGrayscale",
        "RandomHorizontalFlip",
        "RandomInvert",
        "RandomPhotometricDistort",
        "RandomPosterize",
        "RandomResize",
        "RandomResizedCrop",
        "RandomRotate90",
        "RandomRotation",
        "RandomScale",
        "RandomShortestSize",
        "RandomSizedCrop",
        "RandomSolarize",
        "RandomTranslate",
        "RandomVerticalFlip",
        "Resize",
        "ResizeKeepRatio",
        "ScaleJitter",
        "Sharpen",
        "SmallestMaxSize",
        "Solarize",
        "TenCrop",
        "TimmAugMix",
        "TimmAutoAugment",
        "TimmErasing",
        "TimmMixup",
        "TimmRandAugment",
        "ToGray",
        "Transform",
        "Transpose",
        "TrivialAugmentWide",
        "Views",
    ]
    assert workbench.__all__ == [
        "Goal",
        "Profile",
        "Recommendation",
        "Study",
        "SweepProgress",
        "Workbench",
        "load",
        "profile",
        "sample_data",
        "samples_of",
        "sweep",
        "watch",
    ]
    assert all(getattr(workbench, name).__doc__ for name in workbench.__all__)


def test_the_samples_are_small_and_varied():
    files = [
        file for split in ("train", "val") for file in workbench.sample_data(split).glob("*/*")
    ]
    assert len(files) == 200
    assert sum(file.stat().st_size for file in files) < 6e6
    sizes = {image.shape[:2] for image, _ in loaders.Dataset(workbench.sample_data())}
    assert len(sizes) > 100
    assert max(map(max, sizes)) == 500


def test_the_manual_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    names = [*loaders.__all__, *workbench.__all__]
    for kind in (loaders.Loader, workbench.Profile, workbench.Study, workbench.Recommendation):
        names += [name for name in vars(kind) if not name.startswith(("_", "internal_"))]
    for record in (workbench.Goal, workbench.SweepProgress, SweepPlan, TrialRecord, Rung):
        names += [field.name for field in dataclasses.fields(record)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []


def test_a_users_own_loaders_file_is_named(tmp_path):
    (tmp_path / "loaders.py").touch()
    assert "loaders.py hides the package" in run_python("import workbench", cwd=tmp_path).stderr


@pytest.mark.parametrize("package", ["loaders", "workbench"])
def test_on_windows_importing_says_to_use_wsl2(package):
    done = run_python(f"import sys; sys.platform = 'win32'; import {package}", cwd=ROOT)
    assert re.search(r"ImportError: .* Install it in WSL2", done.stderr)
