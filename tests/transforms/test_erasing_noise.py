"""The noise that timm's erasing fills a batch with."""

import numpy as np
import pytest
import torch
from scipy import stats

from loaders import Loader
from loaders import transforms as T
from tests.support import write

WHITE = np.full((40, 56, 3), 255, np.uint8)
UNERASED = 100
"""What a std of 0.01 makes of white. No noise comes near it."""


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_noise_is_gaussian_and_the_same_in_any_layout(tmp_path, dtype):
    path = write([WHITE] * 64, tmp_path / "a", write_mode="raw")
    recipe = [T.Normalize(0, 0.01, dtype=dtype), T.TimmErasing(1, mode="pixel")]
    [(images,)], [(channels_last,)] = (
        Loader(path, 64, transforms=recipe, channels_last=flag) for flag in (False, True)
    )
    assert torch.equal(images, channels_last)
    images = images.float().numpy()
    is_noise = images < UNERASED / 2
    assert stats.kstest(images[is_noise], "norm").statistic < 0.01
    for axis in range(4):
        has_neighbour = is_noise & np.roll(is_noise, 1, axis)
        pairs = images[has_neighbour], np.roll(images, 1, axis)[has_neighbour]
        assert abs(np.corrcoef(*pairs)[0, 1]) < 0.03
