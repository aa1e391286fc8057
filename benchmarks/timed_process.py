"""A contender in a process of its own, which times epochs on request."""

import contextlib
import dataclasses
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image

from benchmarks.common import ROOT, warm, without_head_starts
from benchmarks.contenders import CONTENDERS, CROP, MEAN, STD, Job, RunEpoch
from benchmarks.recipes import RECIPES

_PRELOADED = ["torch", "torchvision.transforms.v2"]
"""These take seconds to import, so that is done once, and before any clock starts."""
_IDLE_WINDOW_S = 0.05
_MAX_IDLE_WINDOWS = 40
_IDLE_CPU_SHARE = 0.1
_EXIT_S = 10
_TURBOJPEG = "LOADERS_TURBOJPEG"


class Timing(NamedTuple):
    images_per_s: float
    cpu_us_per_image: float


class TimedProcess:
    """The driver's end. The process is idle whenever no method is running."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        if isinstance(reply := pipe.recv(), ImportError):
            raise reply
        self.first_batch_s: float = reply

    def time_epoch(self, is_first: bool) -> Timing:
        """Times the first epoch of a new loader, or the next one of the loader that is kept."""
        return self._ask(_Server.time_epoch, is_first)

    def crops(self, labels: set[int], is_first: bool) -> dict[int, Image.Image]:
        """Gives a crop of each of these images, from an epoch like those that are timed."""
        return self._ask(_Server.crops, labels, is_first)

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._pipe.send((method, arguments))
        return self._pipe.recv()


@contextlib.contextmanager
def started(name: str, job: Job, tree: Path | None) -> Iterator[TimedProcess]:
    """Starts a contender, with `loaders` from `tree` if that is given, and warms it up.

    Raises an ImportError if it lacks a library.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    pipe, far_end = context.Pipe()
    process = context.Process(target=_serve, args=(name, job, tree, far_end))
    process.start()
    far_end.close()
    try:
        yield TimedProcess(pipe)
    finally:
        with contextlib.suppress(OSError):  # It has ended already.
            pipe.send(None)
        process.join(_EXIT_S)
        process.kill()


def _serve(name: str, job: Job, tree: Path | None, driver: Connection) -> None:
    for_good = contextlib.ExitStack()  # The process ends with this function.
    multiprocessing.set_start_method("fork", force=True)  # FFCV's writer needs it.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        if tree:
            _use_earlier_commit(tree)
            job = dataclasses.replace(job, commit=tree.name)
        else:
            os.environ[_TURBOJPEG] = "none"
            for_good.enter_context(without_head_starts())
        server = _Server(name, job)
    except ImportError as error:
        driver.send(error)
        return
    _wait_until_idle()
    driver.send(server.first_batch_s)
    while request := driver.recv():
        method, arguments = request
        reply = method(server, *arguments)
        _wait_until_idle()
        driver.send(reply)


def _use_earlier_commit(tree: Path) -> None:
    """Imports `loaders` from the tree, with the system's TurboJPEG, on which it is fastest."""
    os.environ.pop(_TURBOJPEG, None)
    sys.path.insert(0, str(tree))
    import loaders

    assert Path(loaders.__file__).is_relative_to(tree), "loaders was imported too early"
    if "libjpeg-turbo" not in loaders.Loader(ROOT / "data_samples/val").decoder:
        raise ImportError("there is no system TurboJPEG")


class _Server:
    """The contender's end. It writes the data, makes a loader, and runs its first epoch."""

    def __init__(self, name: str, job: Job) -> None:
        self._job = job
        self._files, self._make_loader = CONTENDERS[name](job)
        _hold_to_cores(job.workers)
        warm(self._files)
        start_s = time.perf_counter()
        self._kept_loader = self._make_loader()
        for number, _ in enumerate(self._kept_loader()):
            if number == 0:
                self.first_batch_s = time.perf_counter() - start_s

    def time_epoch(self, is_first: bool) -> Timing:
        run_epoch = self._loader(is_first)
        warm(self._files)
        start_cpu_s = _cpu_s()
        start_s = time.perf_counter()
        images = sum(len(batch) for batch, _ in run_epoch())
        rate = images / (time.perf_counter() - start_s)
        return Timing(rate, (_cpu_s() - start_cpu_s) / images * 1e6)

    def crops(self, labels: set[int], is_first: bool) -> dict[int, Image.Image]:
        found = {}
        for images, their_labels in self._loader(is_first)():
            for n in range(len(images)):
                if (label := np.asarray(their_labels[n]).item()) in labels - found.keys():
                    found[label] = self._as_image(np.asarray(images[n]))
            if len(found) == len(labels):
                break
        return found

    def _loader(self, is_first: bool) -> RunEpoch:
        return self._make_loader() if is_first else self._kept_loader

    def _as_image(self, pixels: np.ndarray) -> Image.Image:
        """Checks that a loader gave what the job asks for, and undoes its layout and scaling."""
        if self._job.steps != "write":
            assert sorted(pixels.shape) == [3, *[min(CROP, self._job.side)] * 2], pixels.shape
        if self._job.steps in ("float", "augment", *RECIPES):
            assert pixels.dtype == np.float32, pixels.dtype
            pixels = pixels * STD + MEAN
        if pixels.dtype != np.uint8:
            pixels = (255 * pixels).round().clip(0, 255).astype(np.uint8)
        return Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels)


def _hold_to_cores(count: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))[:count]
        for thread in psutil.Process().threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)


def _cpu_s() -> float:
    """The time of this process and its children, those that have ended too."""
    living = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
    ended_s = os.times().children_user + os.times().children_system
    return time.process_time() + ended_s + sum(times.user + times.system for times in living)


def _wait_until_idle() -> None:
    """DALI goes on prefetching after its last batch, which would slow the next contender."""
    for _ in range(_MAX_IDLE_WINDOWS):
        before_s = time.process_time()
        time.sleep(_IDLE_WINDOW_S)
        if time.process_time() - before_s < _IDLE_CPU_SHARE * _IDLE_WINDOW_S:
            return
