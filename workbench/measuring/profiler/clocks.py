"""When things happened for the trainer.

A GPU runs behind its host, so a host that waits for a batch need not mean a GPU that waits. Where
CUDA is in use, a moment is an event in the trainer's stream, and is read only afterwards.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from loaders.timeline import now_ns


def mark(cuda: Any = torch.cuda) -> Any:
    if not cuda.is_initialized():
        return now_ns()
    event = cuda.Event(enable_timing=True)
    event.record()
    return event


def in_ns(marks: Sequence[Any], cuda: Any = torch.cuda) -> list[int]:
    """On the host's clock. The marks are in order, and this waits for the last."""
    events = [m for m in marks if not isinstance(m, int)]
    if not events:
        return list(marks)
    events.append(mark(cuda))
    events[-1].synchronize()
    times_ns = {id(events[-1]): now_ns()}
    # From each to the next, since CUDA gives an interval as float32 milliseconds.
    for later, earlier in itertools.pairwise(reversed(events)):
        times_ns[id(earlier)] = times_ns[id(later)] - round(1e6 * earlier.elapsed_time(later))
    return [m if isinstance(m, int) else times_ns[id(m)] for m in marks]


def seconds_between(started: Any, ready: Any) -> float:
    ready.synchronize()
    return float(started.elapsed_time(ready)) / 1e3
