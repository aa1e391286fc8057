"""Data with known properties, made from any folder of photographs."""

import contextlib
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import loaders
from benchmarks.common import warm


def repeated(once: Path, samples: int) -> Path:
    """A record file in the page cache, which holds the samples of `once` over and over."""
    path = once.with_name(f"{once.name}-repeated")
    indices = np.arange(samples) % len(loaders.Dataset(once))
    loaders.write(once, path, write_mode="original", indices=indices, progress=False)
    warm([path])
    return path


def varied_crops(
    files: list[Path], folder: Path, count: int, longer_sides: tuple[int, int]
) -> Path:
    """An image folder of distinct JPEGs: random crops of the photographs, at random scales."""

    def cut(number: int) -> None:
        rng = random.Random(number)
        image = Image.open(files[number % len(files)])
        side = rng.randint(*longer_sides)
        image.draft("RGB", (side, side))
        width, height = (round(n * rng.uniform(0.7, 1)) for n in image.size)
        left = rng.randint(0, image.width - width)
        top = rng.randint(0, image.height - height)
        size = (round(width * side / max(width, height)), round(height * side / max(width, height)))
        crop = image.convert("RGB").resize(size, box=(left, top, left + width, top + height))
        (folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        crop.save(folder / str(number % 10) / f"{number}.jpg", quality=rng.randint(85, 98))

    if not folder.exists():
        with ThreadPoolExecutor() as pool:
            list(pool.map(cut, range(count)))
    return folder


@contextlib.contextmanager
def slow_mount(tool: Path, folder: Path, mb_per_s: float, latency_ms: float) -> Iterator[Path]:
    """`tool DATA MOUNTPOINT --mb-per-s N --latency-ms N` is a FUSE program that paces reads."""
    mount = folder.with_name(f"{folder.name}-slow")
    mount.mkdir(exist_ok=True)
    options = [f"--mb-per-s={mb_per_s}", f"--latency-ms={latency_ms}"]
    with subprocess.Popen(
        [sys.executable, tool, folder, mount, *options], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not os.path.ismount(mount):
                if server.poll() is not None:
                    raise SystemExit(f"{tool} could not mount {mount}.")
                time.sleep(0.05)
            yield mount
        finally:
            subprocess.run(["fusermount3", "-uz", mount], check=False)
            server.terminate()
