"""The sweep, the widget and the profiler on a Raster."""

import math

import pytest

import loaders
import workbench as wb
from loaders import transforms as T
from tests.rasters import folder_of, many_band_tiff, values
from tests.support import BRIEF, write

RASTERS = [values("uint16", 13, seed=n) for n in range(8)]
STEPS = [T.RandomResizedCrop(24), T.RandomRotate90(), T.Normalize([900] * 13, 70, max_value=1)]


@pytest.fixture
def folder(tmp_path):
    files = [many_band_tiff(pixels, compression="zlib") for pixels in RASTERS]
    return folder_of(tmp_path / "scenes", files)


@pytest.mark.slow
def test_a_sweep_tries_only_lossless_storage(folder, tmp_path, in_this_process):
    study = wb.sweep(folder, transforms=STEPS, num_workers=1, scratch=tmp_path, **BRIEF)
    assert [trial.error for trial in study.trials if trial.error] == []
    assert any(trial.baseline for trial in study.trials)
    study.save(tmp_path / "study.json")
    reopened = wb.load(tmp_path / "study.json")
    writes = [variant.write for variant in reopened.internal_result.variants]
    assert writes == [None, {"write_mode": "raw"}, {"write_mode": "original"}]
    choice = reopened.recommend()
    assert choice.psnr_db == math.inf
    assert "no counterpart of a Raster" in choice.ffcv_snippet()
    reopened.report(tmp_path / "report.html")
    assert "scenes" in (tmp_path / "report.html").read_text()
    choice.export(tmp_path / "loader.toml")
    data = write(folder, tmp_path / "a", **choice.write) if choice.write else folder
    loader = loaders.Loader.from_config(tmp_path / "loader.toml", data)
    assert loader.transforms == tuple(STEPS)
    with pytest.raises(loaders.LoaderError, match="is lossless"):
        study.check_accuracy()


@pytest.mark.parametrize(
    "lossy", [{"jpeg_quality": 90}, {"write_mode": "raw", "max_short_side": 16}]
)
def test_a_sweep_refuses_lossy_storage(folder, tmp_path, lossy):
    with pytest.raises(loaders.LoaderError, match="Raster, which is stored exactly"):
        wb.sweep(folder, scratch=tmp_path, start=False, **lossy)


def test_the_widget_shows_previews_and_offers_no_jpeg(folder, opened, untimed):
    user = opened(folder, transforms=STEPS, num_workers=1, rounds=1, batch_size=4)
    assert len(user.open("data").find("img")) > len(RASTERS)
    assert not user.errors
    user.open("sweep")
    modes = [chip.text for chip in user.find('[aria-label="Write modes"] button')]
    assert modes == ["raw", "original"]
    assert "JPEG" not in user.text()
    user.press("Run")
    assert user.bench.study.is_finished
    assert "Identical" in user.open("quality").text()
    assert "JPEG" not in user.text("option")
    for tab in ("choose", "stalls", "export"):
        assert not user.open(tab).errors


def test_a_profile_advises_no_lossy_storage(folder):
    loader = loaders.Loader(folder, 4, num_workers=1)
    profile = wb.profile(loader, seconds=0.3)
    assert profile.images_per_s > 0
    assert profile.advice.write in (None, {}, {"write_mode": "raw"})
