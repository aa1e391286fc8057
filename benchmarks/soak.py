"""Whether memory, threads and descriptors stay flat through a long run of all kinds of epoch."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import loaders
from benchmarks.common import print_table
from benchmarks.profiler import CROP
from loaders import transforms as T
from loaders.introspection import describe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    process = psutil.Process()
    with tempfile.TemporaryDirectory() as folder:
        one, shards = (
            loaders.write(options.images, Path(folder, name), progress=False, **more).path
            for name, more in (("one", {}), ("shards", {"shard_samples": 20}))
        )
        augment = [*CROP, T.RandAugment(), lambda image: image[::-1], T.Normalize(0.45, 0.225)]
        kept = [
            loaders.Loader(one, 32, transforms=CROP, order="random"),
            loaders.Loader(options.images, 32, transforms=CROP),
            loaders.Loader(shards, 32, transforms=augment, order="quasi_random"),
        ]
        readings = []
        images = 0
        start_s = time.monotonic()
        while (elapsed_s := time.monotonic() - start_s) < 60 * options.minutes:
            for loader in (*kept, loaders.Loader(shards, 32, transforms=CROP, order="random")):
                images += sum(len(batch[0]) for batch in loader)
                images += sum(len(batch[0]) for batch in itertools.islice(loader, 1))  # Abandoned.
            for loader in kept:  # The timeline fills up to its limit, which would hide a leak.
                describe(loader).timeline.clear()
            usage = process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()
            readings.append((elapsed_s / 60, images, *usage))
    rows = [
        [f"{n:,.0f}" for n in (*part[-1, :2], *np.median(part[:, 2:], axis=0))]
        for part in np.array_split(np.array(readings), 5)
    ]
    print_table(("Minute", "Images", "Memory, MB", "Threads", "Descriptors"), rows)


if __name__ == "__main__":
    main()
