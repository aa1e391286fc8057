"""How long the Loader holds the GIL for each image of a recipe, as py-spy samples it."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import loaders
from benchmarks.common import image_files, machine, print_table
from benchmarks.contenders import Job, plain_jpegs
from benchmarks.recipes import RECIPES, for_our_loader

_SAMPLES_PER_S = 1000
_ATTACH_S = 1.0


def gil_us_per_image(loader: loaders.Loader, duration_s: float, samples_file: Path) -> float:
    """Counts the moments at which any thread has the GIL, while the loader runs flat out."""
    list(map(len, loader))
    spy = subprocess.Popen(
        [
            Path(sys.executable).with_name("py-spy"),
            *("record", "--gil", "--idle", "--nonblocking", "--format", "raw"),
            *("--rate", str(_SAMPLES_PER_S), "--pid", str(os.getpid()), "--output", samples_file),
        ],
        stdout=subprocess.PIPE,
        text=True,
    )
    time.sleep(_ATTACH_S)
    images = 0
    end_s = time.perf_counter() + duration_s
    while time.perf_counter() < end_s:
        images += sum(len(labels) for _, labels in loader)
    spy.send_signal(signal.SIGINT)
    report, _ = spy.communicate()
    if "behind in sampling" in report or "Errors:" not in report:
        raise RuntimeError(f"py-spy could not keep its rate: {report}")
    counted = sum(int(line.split()[-1]) for line in samples_file.read_text().splitlines())
    # A stack that changes while it is read is an error, and only one with the GIL can change.
    errors = int(report.rpartition("Errors:")[2].split()[0])
    return (counted + errors) / _SAMPLES_PER_S / images * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    parser.add_argument("--samples", type=int, default=4096, help="in an epoch")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=20, help="for each recipe")
    options = parser.parse_args()
    print(f"On {machine()}, with one worker, which leaves py-spy a core.")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(
            image_files(options.images), options.samples, options.batch_size, 1, Path(scratch)
        )
        plain_jpegs(job)
        for name in RECIPES:
            recipe = for_our_loader(name)
            loader = loaders.Loader(
                job.path(""), job.batch_size, transforms=recipe, order="random", num_workers=1
            )
            held_us = gil_us_per_image(loader, options.seconds, Path(scratch) / "samples.txt")
            rows.append([name, f"{held_us:.1f}"])
    print_table(["Recipe", "The GIL held per image, µs"], rows)


if __name__ == "__main__":
    main()
