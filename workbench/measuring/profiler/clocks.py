"""When things happened for the trainer.

A GPU runs behind its host, so a host that waits for a batch need not mean a GPU that waits. Where
CUDA is in use, a moment is an event in the trainer's stream, and is read only afterwards.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from loaders.timeline import now_ns


def mark(gpu: int | None, cuda: Any = torch.cuda) -> Any:
    """Marks this moment: as an event on a GPU if CUDA is in use, and else as the host's time in ns.

    None stands for the current GPU.
    """
    if not cuda.is_initialized():
        return now_ns()
    event = cuda.Event(enable_timing=True)
    event.record(cuda.current_stream(gpu))
    return event


def in_ns(marks: Sequence[Any], gpu: int | None, cuda: Any = torch.cuda) -> list[int]:
    """Gives marks as times on the host's clock. They must be in order. It waits for the last."""
    events = [moment for moment in marks if not isinstance(moment, int)]
    if not events:
        return list(marks)
    events.append(mark(gpu, cuda))
    events[-1].synchronize()
    times_ns = {id(events[-1]): now_ns()}
    # Go back one event at a time, since CUDA gives an interval as float32 milliseconds.
    for later, earlier in itertools.pairwise(reversed(events)):
        times_ns[id(earlier)] = times_ns[id(later)] - round(1e6 * earlier.elapsed_time(later))
    return [moment if isinstance(moment, int) else times_ns[id(moment)] for moment in marks]


def seconds_between(started: Any, ready: Any) -> float:
    """The time between two CUDA events. It waits for the second."""
    ready.synchronize()
    return float(started.elapsed_time(ready)) / 1e3
