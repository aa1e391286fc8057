import numpy as np
from PIL import Image

from loaders import Dataset
from tests.sources.make_fixtures import CLASSES, FIXTURES, samples
from tests.support import encoded

__all__ = [
    "CLASSES",
    "FILES",
    "FIXTURES",
    "IMAGES",
    "LABELS",
    "assert_same",
    "column",
    "grey",
    "tree",
]
IMAGES = FIXTURES / "images"
FILES, LABELS = map(list, zip(*samples(), strict=True))


def assert_same(data):
    """The six samples, against Pillow."""
    assert [item[1] for item in data] == LABELS
    for item, file in zip(data, FILES, strict=True):
        assert np.array_equal(item[0], Image.open(file))


def column(data, field="label", **options):
    return [value for (value,) in Dataset(data, fields=[field], **options)]


def grey(level):
    return encoded(Image.new("L", (2, 2), level), "PNG")


def tree(root, *names):
    """The nth file is a picture of the grey level n, whatever its ending."""
    for level, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(grey(level))
    return root
