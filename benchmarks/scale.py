"""Loading from object storage, and opening and iterating ten million samples in shards."""

import argparse
import http.client
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

import loaders
from benchmarks.common import image_files, machine, print_table, without_head_starts
from benchmarks.large_data import CROP, in_class_order
from benchmarks.seaweed import BUCKET, seaweed
from loaders.records.manifest import Manifest

DELAY_MS = 20
BATCH_SIZE = 128
BUSY_STEP_S = BATCH_SIZE / 2500
SHARDS = 1000
PER_SHARD = 10_000
_AN_EPOCH = """
import sys, time, loaders, psutil
def epoch(path):
    start_s = time.perf_counter()
    loader = loaders.Loader(path, 1024, order=sys.argv[3], shuffle_bytes=16e6)
    opened_s, batches = time.perf_counter(), iter(loader)
    next(batches)
    first_s = time.perf_counter()
    peak_bytes = max(psutil.Process().memory_info().rss for _ in batches)
    rate = len(loader.dataset) / (time.perf_counter() - opened_s)
    return opened_s - start_s, first_s - start_s, rate, peak_bytes
one_shard, whole = epoch(sys.argv[1]), epoch(sys.argv[2])
print(*whole[:3], whole[3] - one_shard[3])
"""


def server_mb_per_s(folder: Path) -> float:
    """All of the shards, through the proxy, with 32 plain HTTPS requests at a time."""
    import boto3
    from botocore.config import Config

    s3 = boto3.client("s3", config=Config(signature_version="s3v4"))
    trusting = ssl.create_default_context(cafile=os.environ["AWS_CA_BUNDLE"])
    step = 1 << 22
    ranges = [
        (
            s3.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": f"s/{file.name}"}),
            start,
        )
        for file in folder.glob("*.records")
        for start in range(0, file.stat().st_size, step)
    ]

    def fetch(url: str, start: int) -> int:
        parts = urlsplit(url)
        wanted = {"Range": f"bytes={start}-{start + step - 1}"}
        connection = http.client.HTTPSConnection(parts.netloc, context=trusting)
        connection.request("GET", f"{parts.path}?{parts.query}", headers=wanted)
        response = connection.getresponse()
        assert response.status == 206
        return len(response.read())

    start_s = time.perf_counter()
    with ThreadPoolExecutor(32) as pool:
        size_bytes = sum(pool.map(fetch, *zip(*ranges, strict=True)))
    return size_bytes / 1e6 / (time.perf_counter() - start_s)


def object_storage(files: list[Path], scratch: Path, weed: Path, samples: int, rounds: int) -> None:
    one = scratch / "a.records"
    local = scratch / "s"
    url = f"s3://{BUCKET}/s"
    in_class_order(files, samples, one)
    settings = {"write_mode": "original", "shard_bytes": 2e8, "progress": False}
    mean_mb = loaders.write(one, local, **settings).size_bytes / 1e6 / samples
    cases = {
        "Local, quasi_random": (local, {"order": "quasi_random"}),
        "S3, quasi_random": (url, {"order": "quasi_random"}),
        "S3, sequential": (url, {}),
        "S3, random": (url, {"order": "random", "indices": range(0, samples, 4)}),
    }

    def epoch(data: object, options: dict[str, object], step_s: float) -> tuple[float, float]:
        """The img/s and the CPU µs per image, beside a trainer that spins in Python."""
        start_s = time.perf_counter()
        cpu_s = time.process_time()
        count = 0
        for images, _ in loaders.Loader(data, BATCH_SIZE, transforms=CROP, **options):
            count += len(images)
            end_s = time.perf_counter() + step_s
            while time.perf_counter() < end_s:
                pass
        return count / (time.perf_counter() - start_s), (time.process_time() - cpu_s) / count * 1e6

    def all_epochs() -> dict[tuple[str, float], tuple[float, float]]:
        return {
            (name, step_s): epoch(*case, step_s)
            for step_s in (0, BUSY_STEP_S)
            for name, case in cases.items()
        }

    with seaweed(weed, scratch / "weed", DELAY_MS / 1e3):
        loaders.join([local], url)
        loaders.join([local], scratch / "joined")  # Links, with the names that the bucket has.
        os.sync()
        runs = [all_epochs() for _ in range(rounds)]
        bandwidth = statistics.median(server_mb_per_s(scratch / "joined") for _ in range(rounds))

    def share_of_local(name: str, step_s: float) -> str:
        shares = [run[name, step_s][0] / run["Local, quasi_random", step_s][0] for run in runs]
        return f"{np.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"

    rows = []
    for name in cases:
        rate, cpu_us = np.median([run[name, 0] for run in runs], axis=0)
        busy_rate = np.median([run[name, BUSY_STEP_S][0] for run in runs])
        alone = f"{rate:,.0f}", share_of_local(name, 0), f"{rate * mean_mb:.0f}", f"{cpu_us:,.0f}"
        rows.append((name, *alone, f"{busy_rate:,.0f}", share_of_local(name, BUSY_STEP_S)))
    header = "Whole epochs", "img/s", "Of the local rate", "MB/s", "CPU µs per image"
    print_table((*header, "Busy trainer, img/s", "Of the local rate"), rows)
    print(f"\nThe server alone gives {bandwidth:,.0f} MB/s.")


def many_shards(scratch: Path) -> None:
    """Each is a copy of the first, which changes no work for the reader."""
    samples = [(np.full((4, 4, 3), n % 256, np.uint8), n % 1000) for n in range(PER_SHARD)]
    folder = scratch / "many"
    loaders.write(
        samples, scratch / "one", write_mode="raw", shard_samples=PER_SHARD, progress=False
    )
    description, (shard,) = Manifest.read(scratch / "one")
    folder.mkdir()
    shards = [shard._replace(file=f"{n}.records") for n in range(SHARDS)]
    for copy in shards:
        shutil.copy(scratch / "one" / shard.file, folder / copy.file)
    Manifest(description, shards).commit(folder)
    rows = []
    for order in ("sequential", "random", "quasi_random"):
        command = [sys.executable, "-c", _AN_EPOCH, scratch / "one", folder, order]
        opened_s, first_s, rate, size = map(float, subprocess.check_output(command).split())
        per_sample = size / SHARDS / PER_SHARD
        rows.append(
            (order, f"{opened_s:.2f}", f"{first_s:.2f}", f"{rate:,.0f}", f"{per_sample:.1f}")
        )
    print_table(("Order", "Open, s", "First batch, s", "Samples/s", "Bytes per sample"), rows)


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--weed", type=Path, default=shutil.which("weed"), help="SeaweedFS")
    parser.add_argument("--samples", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", default=["remote", "shards"])
    options = parser.parse_args()
    print(f"On {machine()}; medians of {options.rounds} rounds.")
    with tempfile.TemporaryDirectory() as scratch:
        if "remote" in options.parts and options.weed:
            files = image_files(options.images)
            object_storage(files, Path(scratch), options.weed, options.samples, options.rounds)
        if "shards" in options.parts:
            many_shards(Path(scratch))


if __name__ == "__main__":
    main()
