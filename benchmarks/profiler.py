"""The profiler against situations whose cause is known, and against differencing runs.

Differencing uses a plain loop and a stopwatch. The time per image of replayed batches is the
trainer's; a warm run adds the stall of decoding and transforming; and a cold run adds reading's.
"""

import argparse
import contextlib
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import loaders
import workbench as wb
from benchmarks.common import image_files, machine, print_table, warm, without_head_starts
from benchmarks.datasets import slow_mount, varied_crops
from benchmarks.own_datasets import write_shards
from benchmarks.own_profiles import OWN_SITUATIONS, OwnSituation, examine_own
from loaders import transforms as T

BATCH = 32
CROP: list[Any] = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
SLOW = [T.RandomResizedCrop(1100), T.Resize((224, 224))]


@dataclass
class Situation:
    name: str
    cause: str
    data: str = "jpg.records"
    mount: tuple[float, float] | None = None
    """MB/s and ms. With a mount the run is cold."""
    step_ms: float = 0
    load: dict[str, Any] = field(default_factory=dict)
    is_torch: bool = False


SITUATIONS = [
    Situation("20 MB/s, 2 ms", "read", mount=(20, 2)),
    Situation("40 MB/s, 5 ms, 16 ms step", "read", mount=(40, 5), step_ms=16),
    Situation("10 MB/s, 80 ms step", "read", mount=(10, 0), step_ms=80),
    Situation("200 MB/s, 20 ms, 40 ms step", "read", mount=(200, 20), step_ms=40),
    Situation("raw, 100 MB/s, 1 ms", "read", "raw.records", (100, 1), step_ms=20),
    Situation("large JPEGs, 1 worker", "decode", "large", load={"num_workers": 1}),
    Situation("large JPEGs, 30 ms step", "decode", "large", step_ms=30),
    Situation("1 worker, 5 ms step", "decode", step_ms=5, load={"num_workers": 1}),
    Situation("slow transform, 1 worker", "transform", load={"transforms": SLOW, "num_workers": 1}),
    Situation("slow step", "trainer", step_ms=40),
    Situation("slow step, 40 MB/s", "trainer", mount=(40, 2), step_ms=100),
    Situation(
        "slow transform, 1 worker, 60 MB/s",
        "transform",
        mount=(60, 2),
        step_ms=20,
        load={"transforms": SLOW, "num_workers": 1},
    ),
    Situation(
        "slow transform, 15 MB/s", "read", mount=(15, 2), step_ms=20, load={"transforms": SLOW}
    ),
    Situation(
        "DataLoader, 1 worker",
        "decode",
        "large",
        step_ms=30,
        load={"num_workers": 1},
        is_torch=True,
    ),
    Situation(
        "DataLoader, 200 MB/s, 10 ms", "read", "photos", (200, 10), 30, {"num_workers": 2}, True
    ),
]


def make_loader(situation: Situation, path: Path, **changes: Any) -> Any:
    if situation.is_torch and path.is_dir():
        steps = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])
        return DataLoader(ImageFolder(path, steps), BATCH, True, **situation.load | changes)
    own = {} if situation.is_torch else situation.load
    settings: dict[str, Any] = {"transforms": CROP, "order": "random"} | own | changes
    return loaders.Loader(path, BATCH, **settings)


def evict(path: Path) -> None:
    for file in files_of(path):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def prepare_cache(local: Path, mounted: Path, is_cold: bool) -> None:
    if not is_cold:
        warm(files_of(local))
    elif local.is_dir():
        # Opening is slow on the mount, but its cache follows mtime.
        for file in files_of(local):
            os.utime(file)
        time.sleep(1.1)
    else:
        evict(mounted)


def files_of(path: Path) -> list[Path]:
    return (list(path.glob("*.tar")) or image_files(path)) if path.is_dir() else [path]


def seconds_per_image(batches: Any, step_ms: float, seconds: float, is_cold: bool = False) -> float:
    """After the first batch. A cold run stops at the end of its epoch."""
    epochs = itertools.chain.from_iterable([batches] if is_cold else itertools.repeat(batches))
    turn = max(batches.num_workers, 1) if isinstance(batches, DataLoader) else 1
    # A DataLoader's workers deliver in bursts, so the window starts and ends after a burst's steps.
    for _ in itertools.islice(epochs, turn):
        time.sleep(step_ms / 1e3)
    start_s = time.perf_counter()
    images = 0
    for number, batch in enumerate(epochs, 1):
        time.sleep(step_ms / 1e3)
        images += len(batch["label"] if isinstance(batch, dict) else batch[1])
        elapsed_s = time.perf_counter() - start_s
        if elapsed_s > seconds and number >= 12 and number % turn == 0:
            break
    return elapsed_s / images


@contextlib.contextmanager
def folder_of(situation: Situation | OwnSituation, local: Path, tool: Path) -> Iterator[Path]:
    with (
        slow_mount(tool, local, *situation.mount)
        if situation.mount
        else contextlib.nullcontext(local) as folder
    ):
        yield folder


def examine(
    situation: Situation, local: Path, folder: Path, seconds: float, rounds: int
) -> list[str]:
    is_cold = situation.mount is not None
    step_ms = situation.step_ms

    def plain(name: str, cold: bool = is_cold, **changes: Any) -> Callable[[], float]:
        loader = make_loader(situation, (folder if cold else local) / name, **changes)

        def run() -> float:
            prepare_cache(local / name, folder / name, cold)
            return seconds_per_image(loader, step_ms, seconds, cold)

        return run

    loader = make_loader(situation, folder / situation.data)
    replay_s = seconds_per_image([(None, range(BATCH))] * 20, step_ms, 0.2)
    as_is = plain(situation.data)
    as_warm = plain(situation.data, cold=False)
    followed: dict[str, Callable[[], float]] = {}
    causes = []
    shares = []
    promised = []
    gained = []
    for _ in range(rounds):
        profile = wb.profile(
            loader, step_ms=step_ms, cache="cold" if is_cold else "warm", seconds=seconds
        )
        total_s = as_is()
        warm_s = as_warm() if is_cold else total_s
        read = profile.stall_s["read"] / profile.elapsed_s
        causes.append(profile.bottleneck)
        shares.append(
            (read, 1 - warm_s / total_s, profile.stall_share - read, (warm_s - replay_s) / total_s)
        )
        advice = profile.advice
        if advice.images_per_s and (advice.load or advice.write):
            if advice.step not in followed:
                name = situation.data
                if advice.write:
                    name = f"{situation.data}-{'-'.join(map(str, advice.write.values()))}"
                    if not (local / name).exists():
                        loaders.write(
                            local / situation.data, local / name, progress=False, **advice.write
                        )
                followed[advice.step] = plain(name, **advice.load)
            promised.append(advice.images_per_s / profile.images_per_s)
            gained.append(total_s / followed[advice.step]())
    read, true_read, prep, true_prep = (
        100 * statistics.median(n) for n in zip(*shares, strict=True)
    )
    row = [situation.name, situation.cause, f"{causes.count(situation.cause)} of {rounds}"]
    row += [f"{read:.0f} / {true_read:.0f}", f"{prep:.0f} / {true_prep:.0f}"]
    if not promised:
        return [*row, "none", ""]
    promise = statistics.median(promised)
    gain = statistics.median(gained)
    step = ", ".join(f"{name}={value}" for name, value in (advice.load | advice.write).items())
    return [*row, step, f"{promise:.2f} / {gain:.2f} ({promise / gain - 1:+.0%})"]


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--slow-mount", type=Path, required=True, help="see datasets.slow_mount")
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the situations' names")
    parser.add_argument("--parts", nargs="+", default=["loaders", "own"])
    options = parser.parse_args()
    files = image_files(options.images)
    print(f"Batches of {BATCH} on {machine()}; medians of {options.rounds} rounds.")
    with tempfile.TemporaryDirectory() as scratch:
        local = Path(scratch, "data")
        photos = varied_crops(files, local / "photos", 2048, (400, 600))
        varied_crops(files, local / "large", 400, (1400, 1800))
        for mode, count in (("jpg", 4096), ("raw", 1024)):
            indices = [n % 2048 for n in range(count)]
            loaders.write(
                photos, local / f"{mode}.records", write_mode=mode, indices=indices, progress=False
            )
        if "loaders" in options.parts:
            of_loaders(local, options)
        if "own" in options.parts:
            of_own_datasets(local, options)
    print("Pairs are the profiler's figure, and then that of the plain runs.")


def of_loaders(local: Path, options: argparse.Namespace) -> None:
    rows = []
    for situation in (s for s in SITUATIONS if options.only in s.name):
        with folder_of(situation, local, options.slow_mount) as folder:
            rows.append(examine(situation, local, folder, options.seconds, options.rounds))
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Situation", "Cause", "Found", "Read stall, %", "Other stalls, %", "Advice", "Gain"]
    print_table(header, rows)


def of_own_datasets(local: Path, options: argparse.Namespace) -> None:
    def plain_s(loader: Any, data: Path, is_cold: bool) -> float:
        prepare_cache(data, data, is_cold)
        return seconds_per_image(loader, 0, options.seconds, is_cold)

    for name in ("photos", "large"):
        write_shards(local / name, local / f"{name}-shards")
    rows = []
    for situation in (s for s in OWN_SITUATIONS if options.only in s.name):
        with folder_of(situation, local, options.slow_mount) as folder:
            timing = (options.seconds, options.rounds)
            rows.append(examine_own(situation, local, folder, plain_s, *timing))
        print(*rows[-1], sep=" | ", flush=True)
    stages = ["Read, %", "Decode, %", "Transform, %", "Collate and hand-over, %"]
    print_table(["Dataset", "Cause", "Found", *stages, "Furthest, points"], rows)


if __name__ == "__main__":
    main()
