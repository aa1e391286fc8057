"""A Raster on its way to a device."""

import pytest
import torch

from loaders import Loader, fields
from loaders import transforms as T
from tests.rasters import values
from tests.support import write


@pytest.mark.parametrize("decode", ["cpu", "gpu"])
@pytest.mark.parametrize("last", [[], [T.Normalize(0, 900, max_value=1, dtype="float16")]])
def test_a_raster_arrives_as_it_is_on_the_host(tmp_path, train, decode, last):
    rasters = [values("int16", 5, seed=n) for n in range(6)]
    path = write(rasters, tmp_path / "a", fields={"image": fields.Raster("int16", 5)})
    steps = [T.RandomResizedCrop(16), *last]
    (found,) = train(Loader(path, 2, transforms=steps, device="cuda", decode=decode))
    ((wanted,),) = Loader(path, 6, transforms=steps)
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)
