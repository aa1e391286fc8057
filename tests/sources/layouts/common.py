"""Making small datasets in the shapes of public ones."""

import io
import re
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

import loaders
from tests.support import encoded

HEIGHT, WIDTH = 24, 40


def photo(level, kind="JPEG", **options):
    """A picture of one grey level, by which it can be told from the others."""
    return encoded(Image.new("RGB", (WIDTH, HEIGHT), (level,) * 3), kind, **options)


def mask_ids(value):
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    ids[4:15, 7:30], ids[:2] = value, 255
    return ids


def palette_mask(value):
    mask = Image.fromarray(mask_ids(value))
    mask.putpalette(np.random.default_rng(0).bytes(768))
    return encoded(mask, "PNG")


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def tar_bytes(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            data = content.encode() if isinstance(content, str) else content
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def packed(root, form):
    """The folder as it is, or in an archive that has a folder of its name."""
    if form == "folder":
        return root
    out = root.parent / "packed"
    return shutil.make_archive(out / root.name, form, root.parent, root.name)


every_form = pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar"])


def items(data):
    """Each sample with its picture's grey level in place of the picture, and lists for arrays."""
    return [
        (int(np.median(image)), *(v.tolist() if isinstance(v, np.ndarray) else v for v in values))
        for image, *values in data
    ]


def follow_the_notice(*arguments, **options):
    """Gives the dataset as it opens, and the one that its notice's call opens."""
    with pytest.warns(loaders.LoaderWarning, match="not read in full") as notices:
        plain = loaders.Dataset(*arguments, **options)
    [notice] = notices
    call = re.search(r"loaders\.Dataset\(.*\)", str(notice.message))[0]
    return plain, eval(call)
