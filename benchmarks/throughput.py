"""Images per second beside FFCV, DALI and torchvision, on any folder of images.

Each contender lives in a process of its own, and only one runs at a time. Every round gives each
an epoch, in a new random order. A ratio is taken within a round, so drift cancels.
"""

import argparse
import contextlib
import importlib
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from benchmarks.common import image_files, machine, print_table, warm
from benchmarks.contenders import CONTENDERS, JOBS, Job, job_named

_SETTLE_S = 0.5  # DALI goes on prefetching after its last batch.


def cpu_s() -> float:
    children = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
    return time.process_time() + sum(times.user + times.system for times in children)


def serve(name: str, job: Job, driver: Connection) -> None:
    multiprocessing.set_start_method("fork", force=True)  # FFCV's writer needs it.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        files, make_loader = CONTENDERS[name](job)
        if hasattr(os, "sched_setaffinity"):
            cores = sorted(os.sched_getaffinity(0))[: job.workers]
            for thread in psutil.Process().threads():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, cores)
        warm(files)
        importlib.import_module("torchvision.transforms.v2")  # Before the clock starts.
        start_s = time.perf_counter()
        run_epoch = make_loader()
    except ImportError as error:
        driver.send(error)
        return
    batches = run_epoch()
    next(batches)
    first_batch_s = time.perf_counter() - start_s
    sum(batches)
    driver.send(first_batch_s)
    while driver.recv():
        warm(files)
        start_cpu_s = cpu_s()
        start_s = time.perf_counter()
        images = sum(run_epoch())
        rate = images / (time.perf_counter() - start_s)
        driver.send((rate, (cpu_s() - start_cpu_s) / images * 1e6))


def compare(title: str, job: Job, names: list[str], rounds: int) -> None:
    context = multiprocessing.get_context("spawn")
    pipes = {}
    processes = []
    first_batch_s = {}
    runs: dict[str, list[tuple[float, float]]] = {}
    try:
        for name in names:
            print(f"Preparing {name}", file=sys.stderr)
            pipe, far_end = context.Pipe()
            processes.append(context.Process(target=serve, args=(name, job, far_end)))
            processes[-1].start()
            far_end.close()
            if isinstance(reply := pipe.recv(), ImportError):
                print(f"Left out: {name}, because {reply}")
            else:
                pipes[name] = pipe
                first_batch_s[name] = reply
                runs[name] = []
        os.sync()
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", file=sys.stderr)
            for name in random.Random(number).sample(list(pipes), len(pipes)):
                time.sleep(_SETTLE_S)
                pipes[name].send(True)
                runs[name].append(pipes[name].recv())
        for pipe in pipes.values():
            pipe.send(False)
    finally:
        for process in processes:
            process.join(10)
            process.kill()

    rows = []
    for name, results in runs.items():
        rates, cpu_us = zip(*results, strict=True)
        reference = runs.get(names[0], [])
        ratios = [rate / theirs for rate, (theirs, _) in zip(rates, reference, strict=False)]
        ratio = "not run"
        if ratios:
            ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        medians = (f"{statistics.median(values):,.0f}" for values in (rates, cpu_us))
        rows.append((name, ratio, *medians, f"{first_batch_s[name]:.2f}"))
    print_table((title, f"Against {names[0]}", "img/s", "CPU µs per image", "First batch, s"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--samples", type=int, default=8192)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--workers", type=int, nargs="+", default=[2], help="also the cores in use")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--scratch", type=Path, help="needs about 2.2 MB per sample")
    options = parser.parse_args()
    files = image_files(options.images)
    print(
        f"{len(files):,} images repeated to {options.samples:,}, batches of {options.batch_size}, "
        f"on {machine()}; medians of {options.rounds} rounds."
    )
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        for name, workers in itertools.product(options.jobs, options.workers):
            usual = Job(files, options.samples, options.batch_size, workers, Path(scratch))
            names = [contender for contender in JOBS[name][2] if contender in options.only]
            compare(f"{name}, {workers} workers", job_named(name, usual), names, options.rounds)


if __name__ == "__main__":
    main()
