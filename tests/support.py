import functools
import io
import json
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

import loaders
from loaders import transforms as T
from loaders.transforms.kernels import geometry, rng
from loaders.transforms.native import PixelFormat

ROOT = Path(__file__).parent.parent
TRAIN, VAL = ROOT / "data_samples" / "train", ROOT / "data_samples" / "val"
AUGMENT = [T.RandomResizedCrop(64), T.RandomHorizontalFlip()]
BRIEF = {"rounds": 1, "window_s": 0.02, "batch_size": 4, "progress": False}
"""Keywords that make a sweep as short as it can be."""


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
    with np.errstate(over="ignore"):
        return geometry.random_box(step.to_steps(PixelFormat(3))[0].row, height, width, key)


def chance(index, step, draw, seed=0, epoch=0):
    """The loader's own random number, from 0 up to 1."""
    with np.errstate(over="ignore"):
        return rng.uniform(step_key(index, step, seed, epoch), draw)


def step_key(index, step, seed=0, epoch=0):
    with np.errstate(over="ignore"):
        sample = rng.derive_key(rng.epoch_key(seed, epoch, rng.SAMPLE_STREAM), index)
        return rng.derive_key(sample, step)


def moved(item, step, n, index, seed=0, epoch=0, interpolation=None, fill=None):
    """torchvision's result of the nth step on an image, mask or boxes, with the loader's draws."""
    (height, width), draw = (
        F.get_size(item),
        functools.partial(chance, index, n, seed=seed, epoch=epoch),
    )
    if hasattr(step, "interpolation"):
        interpolation = interpolation or InterpolationMode(step.interpolation)
    match step:
        case T.RandomResizedCrop():
            box = random_box(step, height, width, step_key(index, n, seed, epoch))
            return F.resized_crop(item, *box, step.size, interpolation)
        case T.Resize():
            return F.resize(item, step.size, interpolation, step.max_size)
        case T.CenterCrop():
            return F.center_crop(item, step.size)
        case T.RandomHorizontalFlip():
            return F.hflip(item) if draw(0) < step.p else item
        case T.RandomVerticalFlip():
            return F.vflip(item) if draw(0) < step.p else item
        case T.RandomTranslate():
            step = T.RandomCrop((height, width), step.padding, fill=step.fill)
    left, top, right, bottom = step.padding or (0,) * 4
    rows, columns = (
        max(n, 0) * step.pad_if_needed
        for n in (step.size[0] - top - height - bottom, step.size[1] - left - width - right)
    )
    fill = None if step.padding_mode != "constant" else step.fill[0] if fill is None else fill
    item = F.pad(
        item, [left + columns, top + rows, right + columns, bottom + rows], fill, step.padding_mode
    )
    places = (int(draw(axis) * (F.get_size(item)[axis] - step.size[axis] + 1)) for axis in (0, 1))
    return F.crop(item, *places, *step.size)


def reference(image, transforms, index, seed=0, epoch=0):
    """torchvision's pixels. Each band alone, as alpha is data."""
    bands = image.split()
    for n, step in enumerate(transforms):
        bands = [moved(band, step, n, index, seed, epoch) for band in bands]
    return np.stack(bands, -1)


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def run_ranks(script, records, folder, torchrun_ranks=0, **variables):
    """Runs a training script on loopback, by torchrun or alone. Gives what each rank saved."""
    (folder / "train.py").write_text(script)
    command = [sys.executable]
    if torchrun_ranks:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            address = ["--master-addr=127.0.0.1", f"--master-port={spare.getsockname()[1]}"]
        command += ["-m", "torch.distributed.run", f"--nproc-per-node={torchrun_ranks}", *address]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [*command, "train.py", records],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": str(ROOT)} | variables,
        capture_output=True,
        text=True,
        timeout=250,
    )
    assert done.returncode == 0, done.stderr
    ranks = range(torchrun_ranks or 2)  # The scripts that start their own ranks start two.
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in ranks]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
