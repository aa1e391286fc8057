"""Images per second and PSNR beside other loaders and an earlier commit, on any folder of images.

Each contender lives in a process of its own, and only one runs at a time. Every round gives each
an epoch, in a new random order. A ratio is taken within a round, so drift cancels.
"""

import argparse
import contextlib
import os
import random
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import FIRST_RELEASE, image_files, machine, print_table, unpack_loaders
from benchmarks.contenders import CONTENDERS, JOBS, OURS, TARGETS, Comparison, Job, input_image
from benchmarks.crop_scoring import psnr_db
from benchmarks.timed_process import TimedProcess, Timing, started

_SCORED_STEPS = ("crop", "centre", "float", "write")
"""The others change pixels at random, so they have no reference."""


class Row(NamedTuple):
    """What one row of a table times."""

    contender: str
    is_first_epoch: bool = False
    tree: Path | None = None
    """The folder, named after its commit, that a twin of ours takes `loaders` from."""

    @property
    def title(self) -> str:
        epoch = ", first epoch" if self.is_first_epoch else ""
        commit = f", at {self.tree.name}" if self.tree else ""
        return self.contender + epoch + commit


@dataclass
class Result:
    first_batch_s: float
    timings: list[Timing] = field(default_factory=list)


def start_all(
    stack: contextlib.ExitStack, comparison: Comparison, job: Job, twins: Path | None
) -> dict[Row, TimedProcess]:
    """Starts the contenders that are installed, and a twin for each of ours."""
    processes = {}
    for contender in comparison.contenders:
        is_ours = contender in OURS
        for tree in [None, twins] if is_ours and twins else [None]:
            row = Row(contender, tree=tree)
            print(f"Preparing {row.title}", file=sys.stderr)
            try:
                processes[row] = stack.enter_context(started(contender, job, tree))
            except ImportError as error:
                print(f"Left out: {row.title}, because {error}")
                continue
            if is_ours and comparison.times_first_epoch:
                processes[row._replace(is_first_epoch=True)] = processes[row]
    return processes


def time_rounds(processes: dict[Row, TimedProcess], rounds: int) -> dict[Row, Result]:
    results = {row: Result(process.first_batch_s) for row, process in processes.items()}
    os.sync()
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        for row in _order_of_round(list(processes), number):
            results[row].timings.append(processes[row].time_epoch(row.is_first_epoch))
    return results


def _order_of_round(rows: list[Row], number: int) -> list[Row]:
    """A random order, but with twins back to back, so that there is least drift between them."""
    rng = random.Random(number)
    places = {row._replace(tree=None): rng.random() for row in rows}
    return sorted(rng.sample(rows, len(rows)), key=lambda row: places[row._replace(tree=None)])


def median_psnr_db(process: TimedProcess, row: Row, job: Job, images: int) -> float | None:
    """Scores a crop of each of a few images, which are the same for every contender."""
    labels = set(np.linspace(0, job.distinct_images - 1, images, dtype=int).tolist())
    crops = process.crops(labels, row.is_first_epoch)  # This also checks the shape and the type.
    if job.steps not in _SCORED_STEPS:
        return None
    return statistics.median(psnr_db(crop, input_image(job, n)) for n, crop in crops.items())


def ratio_text(result: Result, other: Result | None) -> str:
    """The median of the rounds' ratios, and their range."""
    if other is None:
        return ""
    pairs = zip(result.timings, other.timings, strict=True)
    ratios = [mine.images_per_s / theirs.images_per_s for mine, theirs in pairs]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def print_results(
    title: str,
    results: dict[Row, Result],
    scores_db: dict[Row, float | None],
    reference: Row,
    twins: Path | None,
) -> None:
    header = [title]
    if reference in results:
        header.append(f"Against {reference.title}, median")
    if twins:
        header.append(f"Against {twins.name}, median")
    header += ["img/s", "PSNR, dB", "CPU µs per image", "First batch, s"]
    lines = []
    for row, result in results.items():
        cells = [row.title]
        if reference in results:
            cells.append(ratio_text(result, results[reference]))
        if twins:
            twin = None if row.tree else results.get(row._replace(tree=twins))
            cells.append(ratio_text(result, twin))
        rate, cpu_us = np.median(result.timings, axis=0)
        psnr = "" if scores_db[row] is None else f"{scores_db[row]:.1f}"
        lines.append(
            [*cells, f"{rate:,.0f}", psnr, f"{cpu_us:,.0f}", f"{result.first_batch_s:.2f}"]
        )
    print_table(header, lines)


def compare(name: str, files: list[Path], scratch: Path, options: argparse.Namespace) -> None:
    """Prints a job's table for each number of workers."""
    comparison = (TARGETS if options.targets else JOBS)[name]
    chosen = [contender for contender in comparison.contenders if contender in options.only]
    comparison = comparison._replace(contenders=chosen)
    twins = scratch / options.against if options.against and comparison.has_twins else None
    scores_db: dict[Row, float | None] = {}
    for workers in options.workers:
        job = comparison.job(Job(files, options.samples, options.batch_size, workers, scratch))
        with contextlib.ExitStack() as stack:
            processes = start_all(stack, comparison, job, twins)
            if not processes:
                return
            results = time_rounds(processes, options.rounds)
            for row in processes.keys() - scores_db.keys():  # The workers change no pixel.
                scores_db[row] = median_psnr_db(processes[row], row, job, options.scored_images)
        reference = Row(JOBS[name].contenders[0])
        title = f"{name}, {job.samples:,} samples, {workers} worker{'s' * (workers != 1)}"
        print_results(title, results, scores_db, reference, twins)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--samples", type=int, default=8192, help="which each job scales")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--workers", type=int, nargs="+", default=[2], help="also the cores in use")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--jobs", nargs="+", choices=JOBS)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--against", metavar="COMMIT", help="gives each of ours a twin from there")
    parser.add_argument(
        "--targets",
        action="store_true",
        help=f"runs just the main jobs and peers, with twins from {FIRST_RELEASE} by default",
    )
    parser.add_argument("--scored-images", type=int, default=15, help="for each PSNR")
    parser.add_argument("--scratch", type=Path, help="needs about 4 MB per sample")
    options = parser.parse_args()
    offered = TARGETS if options.targets else JOBS
    options.jobs = options.jobs or list(offered)
    if not set(options.jobs) <= offered.keys():
        parser.error(f"the jobs of --targets are {', '.join(TARGETS)}")
    if options.targets:
        options.against = options.against or FIRST_RELEASE
    if "/" in (options.against or ""):
        parser.error("--against takes a hash or a tag, with no slash")
    return options


def main() -> None:
    options = parse_options()
    files = image_files(options.images)
    print(
        f"{len(files):,} images, repeated, on {machine()}. Rates and ratios are medians of "
        f"{options.rounds} rounds, with the range of the ratios in brackets. A first batch may "
        "include compiling, and a writer's is its whole file."
    )
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        scratch = Path(folder).absolute()
        if options.against:
            unpack_loaders(options.against, scratch / options.against)
        for name in options.jobs:
            compare(name, files, scratch, options)


if __name__ == "__main__":
    main()
