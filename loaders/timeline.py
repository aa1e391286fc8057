"""The timings that every Loader keeps of its latest batches."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

KEPT_BATCHES = 256

JOB_TIMING = np.dtype(
    [
        (name, np.int64)
        for name in (
            "values",
            "read_bytes",
            "reader",
            "read_start_ns",
            "read_end_ns",
            "read_cpu_ns",
            "worker",
            "work_start_ns",
            "work_end_ns",
            "work_cpu_ns",
            "decode_ns",  # The rest of the work is transforms.
            "python_calls",  # Calls of simplejpeg, Pillow or a user's function.
            "gil_wait_ns",  # Time off the CPU during those calls.
        )
    ],
    align=True,
)
"""The timing of a job: some of a batch's values, which one thread reads and another works on."""


def now_ns() -> int:
    """Reads the clock that every timing uses, in Python and in kernels."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


@dataclass(frozen=True)
class BatchTiming:
    """When one batch was queued, asked for and handed over, and what each thread did for it."""

    epoch: int
    number: int
    samples: int
    submitted_ns: int
    requested_ns: int
    awaited_ns: int
    """When the caller's thread had queued more work and began to wait."""
    ready_ns: int
    delivered_ns: int
    jobs: np.ndarray
    """A JOB_TIMING row per job."""
    device_events: tuple[Any, Any] | None = None
    """CUDA events before and after the batch's work on the device. Without CUDA, both are None."""
