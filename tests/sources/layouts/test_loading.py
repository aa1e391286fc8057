"""Published datasets of masks and boxes, wherever and however a Loader reads them."""

import pickle

import pytest
import torch

from loaders import Dataset, Loader
from loaders import transforms as T
from tests.sources.layouts.common import packed, palette_mask, photo, put
from tests.sources.layouts.test_annotations import coco_json, yolo_files
from tests.storage.conftest import _running_server, bucket, s3, server  # noqa: F401
from tests.storage.test_object_storage import upload

PHOTOS = {f"{n}.jpg": photo(n) for n in (1, 2, 3)}
LAYOUTS = {
    "coco": {f"train2017/{name}": data for name, data in PHOTOS.items()}
    | {"annotations/instances_train2017.json": coco_json(list(PHOTOS))},
    "yolo": yolo_files("images", "labels") | {"classes.txt": "a\nb"},
    "masks": {f"images/{name}": data for name, data in PHOTOS.items()}
    | {f"masks/{n}.png": palette_mask(n) for n in (1, 2, 3)},
}


@pytest.fixture(params=LAYOUTS)
def root(request, tmp_path):
    return put(tmp_path / "data", LAYOUTS[request.param])


def loader_of(data, **options):
    steps = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    return Loader(data, 2, transforms=steps, order="quasi_random", head_start=False, **options)


def assert_same(loader, wanted):
    torch.testing.assert_close(list(loader), list(wanted), rtol=0, atol=0)


@pytest.mark.parametrize("form", ["folder", "zip", "tar"])
def test_through_a_disk_cache_and_a_pickle(root, tmp_path, form):
    data = Dataset(packed(root, form))
    assert len(data.fields) == 2
    for _ in range(2):
        assert_same(loader_of(data, stage_to=tmp_path / "stage"), loader_of(data))
    assert_same(pickle.loads(pickle.dumps(loader_of(data))), loader_of(data))


@pytest.mark.slow
def test_from_object_storage(root, s3, bucket):  # noqa: F811
    assert_same(loader_of(upload(s3, root, f"{bucket}/data")), loader_of(root))
