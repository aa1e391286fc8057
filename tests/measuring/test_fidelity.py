import numpy as np
import pytest
import torch
from PIL import Image
from skimage import metrics

from loaders import transforms as T
from loaders.sources import open_source
from tests.support import VAL, photo, psnr_db, reference, write
from workbench.measuring.quality import fidelity

CENTRE = [T.Resize(256), T.CenterCrop(224)]


def test_ssim_and_error_are_scikit_images():
    sharp = photo(90, 120)
    blurred = sharp.resize((40, 30)).resize(sharp.size)
    grey = [np.asarray(image.convert("L")) for image in (sharp, blurred)]
    assert fidelity.ssim(sharp, blurred) == pytest.approx(metrics.structural_similarity(*grey))
    wanted = metrics.mean_squared_error(np.asarray(sharp), np.asarray(blurred))
    assert fidelity.mean_squared_error(sharp, blurred) == pytest.approx(wanted)


def test_the_crop_is_the_one_that_the_model_sees():
    image = photo(333, 500)
    assert (
        psnr_db(fidelity.draw_crop(CENTRE, 333, 500, 0).of(image), reference(image, CENTRE, 0)) > 55
    )


def test_harsher_storage_scores_lower_and_exact_storage_is_lossless(tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.MaxPool2d(2), torch.nn.Flatten(), torch.nn.Dropout(0.9)
    ).train()
    meter = fidelity.FidelityMeter(open_source(VAL), list(range(40)), CENTRE, CENTRE, model)
    exact, good, poor = (
        meter.of(open_source(write(VAL, tmp_path / "a", **settings)))
        for settings in ({"write_mode": "raw"}, {}, {"jpeg_quality": 30, "max_short_side": 100})
    )
    assert (exact.mean_squared_error, exact.ssim, exact.top1_agreement, exact.worst) == (
        0,
        1,
        1,
        [],
    )
    assert 0 < good.mean_squared_error < poor.mean_squared_error <= poor.worst[1].mean_squared_error
    assert poor.ssim < good.ssim < 1
    assert poor.top1_agreement < 1
    small = np.mean([min(Image.open(file).size) < 256 for file in VAL.glob("*/*")])
    assert (exact.upscaled_share, poor.upscaled_share) == (pytest.approx(small), 1)
    assert model[2].training
