"""The accuracy check on a labelled folder: a ruinous storage, a usual one, and an exact copy."""

import argparse
import time
from pathlib import Path

import workbench as wb
from benchmarks.common import machine

STORAGE = [
    {"jpeg_quality": 10, "max_short_side": 64},
    {"jpeg_quality": 75, "max_short_side": 256},
    {"jpeg_quality": 90},
    {"write_mode": "original"},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder with a subfolder per class")
    parser.add_argument("--model", help="a name in timm")
    options = parser.parse_args()
    study = wb.sweep(options.images, start=False)
    start_s = time.perf_counter()
    print(study.check_accuracy(options.model, storage=STORAGE, progress=False))
    print(f"The check took {time.perf_counter() - start_s:.0f} s on {machine()}.")


if __name__ == "__main__":
    main()
