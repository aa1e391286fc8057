"""This tree's images per second, as a ratio to those of an earlier commit.

Each version runs in several processes of its own, since one process can stay a few percent off for
its whole life. Only one runs at a time, and each ratio is of two epochs that ran back to back.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import loaders
from benchmarks.common import FIRST_RELEASE, ROOT, image_files, machine, print_table, unpack_loaders
from loaders import transforms as T

CROP = "T.RandomResizedCrop(224), T.RandomHorizontalFlip()"
TINY_CROP = "T.RandomCrop(32, 4), T.RandomHorizontalFlip()"
AUGMENT = f"{CROP}, T.RandAugment(), T.ColorJitter(0.4, 0.4), T.Normalize(0.45, 0.225)"
JOBS = {
    "Crop and flip, jpg": ("jpg", 1024, f"128, transforms=[{CROP}]"),
    "Crop and flip, on the folder": ("folder", 512, f"128, transforms=[{CROP}]"),
    "RandAugment, jitter and Normalize": ("jpg", 512, f"128, transforms=[{AUGMENT}]"),
    "raw, 32 px, batches of 512": ("tiny", 100_000, f"512, transforms=[{TINY_CROP}]"),
    "raw, 32 px, batches of 64, no workers": (
        "tiny",
        50_000,
        f"64, transforms=[{TINY_CROP}], num_workers=0",
    ),
}
"""By title: the data, the samples in an epoch, and the Loader's other arguments as code."""
SERVER = """
import functools, sys, time
import numpy as np
import loaders
from loaders import transforms as T

# No epoch may be worked on before its clock starts. An earlier commit ignores this default.
loaders.Loader.__init__.__kwdefaults__["head_start"] = False
make = functools.cache(lambda code: eval(code))
for line in sys.stdin:
    loader = make(line)
    start_s = time.perf_counter()
    images = sum(len(batch[0]) for batch in loader)
    print(images / (time.perf_counter() - start_s), flush=True)
"""


class Version:
    """A process that has imported `loaders` from one tree, and times epochs on request."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def images_per_s(self, loader_code: str) -> float:
        print(loader_code, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())


@contextlib.contextmanager
def running(tree: Path) -> Iterator[Version]:
    with subprocess.Popen(
        [sys.executable, "-c", SERVER],
        cwd=tree,
        env=os.environ | {"PYTHONPATH": str(tree)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Version(process)


def ratios_of(old: Version, new: Version, loader_code: str, pairs: int) -> list[float]:
    for version in (old, new):  # This compiles the kernels and warms the page cache.
        version.images_per_s(loader_code)
    ratios = []
    for pair in range(pairs):
        turns = (old, new) if pair % 2 else (new, old)
        rates = {version: version.images_per_s(loader_code) for version in turns}
        ratios.append(rates[new] / rates[old])
    return ratios


def loader_codes(images: Path, scratch: Path) -> dict[str, str]:
    """Writes the data, and gives the expression that makes each job's Loader."""
    tiny = [(loaders.transform(file, [T.Resize((32, 32))]), 0) for file in image_files(images)]
    data = {
        "folder": images.absolute(),
        "jpg": loaders.write(images, scratch / "jpg", max_resolution=500, progress=False).path,
        "tiny": loaders.write(tiny, scratch / "tiny", write_mode="raw", progress=False).path,
    }
    return {
        title: f"loaders.Loader({str(data[name])!r}, {arguments}, order='random', "
        f"indices=np.arange({samples}) % {len(tiny)})"
        for title, (name, samples, arguments) in JOBS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    parser.add_argument("--commit", default=FIRST_RELEASE)
    parser.add_argument("--processes", type=int, default=5, help="of each version")
    parser.add_argument("--pairs", type=int, default=20, help="of epochs, in each process")
    options = parser.parse_args()
    ratios: dict[str, list[float]] = {title: [] for title in JOBS}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        unpack_loaders(options.commit, scratch)
        codes = loader_codes(options.images, scratch)
        for _ in range(options.processes):
            with running(scratch) as old, running(ROOT) as new:
                for title, code in codes.items():
                    ratios[title] += ratios_of(old, new, code, options.pairs)

    print(f"{options.processes * options.pairs} pairs of epochs, on {machine()}.")
    rows = []
    for title, values in ratios.items():
        low, median, high = statistics.quantiles(values)
        rows.append((title, f"{median:.2f}", f"{low:.2f} to {high:.2f}"))
    print_table(("Job", f"Against {options.commit}", "Middle half"), rows)


if __name__ == "__main__":
    main()
