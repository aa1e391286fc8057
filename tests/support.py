import functools
import io
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision.transforms import functional as F

import loaders
from loaders import transforms as T
from loaders.native import new_struct
from loaders.transforms import draws, geometry

ROOT = Path(__file__).parent.parent
TRAIN, VAL = ROOT / "data_samples" / "train", ROOT / "data_samples" / "val"
AUGMENT = [T.RandomResizedCrop(64), T.RandomHorizontalFlip()]


def write(source, path, **settings):
    loaders.write(source, path, progress=False, **settings)
    return path


@functools.cache
def _photograph():
    return Image.open(TRAIN / "coffee" / "00.jpg").convert("RGB")


def photo(height, width, mode="RGB"):
    """Real content of any size, at its natural sharpness."""
    pixels = np.asarray(_photograph())[100:, 120:]
    padded = np.pad(pixels, ((0, height), (0, width), (0, 0)), "symmetric")
    image = Image.fromarray(padded[:height, :width]).convert(mode)
    if mode == "RGBA":
        image.putalpha(image.getchannel("G").transpose(Image.Transpose.ROTATE_180))
    return image


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def psnr_db(left, right):
    error = np.mean((np.asarray(left, float) - np.asarray(right, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-6))


def largest_difference(left, right):
    assert np.shape(left) == np.shape(right)
    return np.abs(np.asarray(left, int) - np.asarray(right, int)).max()


def images_of(loader):
    """An epoch's images, each as height, width, channels."""
    return [image.permute(1, 2, 0).numpy() for batch in loader for image in batch[0]]


def random_box(step, height, width, key):
    ranges = zip(
        ("min_scale", "max_scale", "min_ratio", "max_ratio"), step.scale + step.ratio, strict=True
    )
    with np.errstate(over="ignore"):
        return geometry.random_box(new_struct(geometry.STEP, **dict(ranges)), height, width, key)


def reference(image, transforms, index, seed=0, epoch=0):
    """torchvision's pixels, with the loader's random draws. Each band alone, as alpha is data."""
    bands = image.split()
    for n, step in enumerate(transforms):
        with np.errstate(over="ignore"):
            key = draws.derive(
                draws.derive(draws.epoch_key(seed, epoch, draws.SAMPLE_STREAM), index), n
            )
            chance = draws.uniform(key, 0)
        match step:
            case T.RandomResizedCrop():
                box = random_box(step, bands[0].height, bands[0].width, key)
                bands = [F.resized_crop(band, *box, step.size) for band in bands]
            case T.Resize():
                bands = [F.resize(band, step.size, max_size=step.max_size) for band in bands]
            case T.CenterCrop():
                bands = [F.center_crop(band, step.size) for band in bands]
            case T.RandomHorizontalFlip():
                bands = [F.hflip(band) if chance < step.p else band for band in bands]
    return np.stack(bands, -1)


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
