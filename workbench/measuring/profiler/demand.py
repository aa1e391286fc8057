"""Measuring how many images a second a training step could take."""

import copy
import time
from typing import Any, NamedTuple

import torch

from workbench.measuring.profiler.recorder import count_samples
from workbench.measuring.profiler.runner import TrainingStep

_WARM_UP_STEPS = 2
_MIN_STEPS = 3
_MIN_SECONDS = 1.0
_MAX_STEPS = 200


class Demand(NamedTuple):
    images_per_s: float
    busy_cores: float
    """The cores that the step itself kept busy."""


def measure_demand(step: TrainingStep, batch: Any) -> Demand:
    """Runs the step on copies of one batch, so that it never waits for data."""
    seconds = 0.0
    cpu_s = 0.0
    steps = -_WARM_UP_STEPS  # The first steps allocate memory, and choose or compile kernels.
    while steps < _MIN_STEPS or (seconds < _MIN_SECONDS and steps < _MAX_STEPS):
        own = copy.deepcopy(batch)  # A step may change its batch in place.
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        step(own)
        _wait_for_gpus()
        steps += 1
        if steps > 0:
            seconds += time.perf_counter() - start_s
            cpu_s += time.process_time() - start_cpu_s
    return Demand(steps * count_samples(batch) / seconds, cpu_s / seconds)


def _wait_for_gpus() -> None:
    """Waits for each GPU that is in use. The step's need not be the current one."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        for gpu in filter(torch.cuda.memory_reserved, range(torch.cuda.device_count())):
            torch.cuda.synchronize(gpu)
