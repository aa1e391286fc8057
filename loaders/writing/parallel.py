"""A threaded map that keeps order, and holds only a few results at a time."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from loaders.threads import ThreadPool

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASK_S, _MOST_PER_TASK = 0.004, 64
"""Quick items are grouped, so that handing a task over costs little beside doing it."""


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    if not threads:
        yield from map(function, items)
        return

    def run(group: list[Item]) -> tuple[list[Result], float]:
        start_s = time.thread_time()
        return [function(item) for item in group], (time.thread_time() - start_s) / len(group)

    remaining, per_task = iter(items), 1
    pending: deque[Future[tuple[list[Result], float]]] = deque()
    pool = ThreadPool(threads, "loaders-write")
    try:
        while True:
            while len(pending) < 4 * threads and (
                group := list(itertools.islice(remaining, per_task))
            ):
                pending.append(pool.submit(run, group))
            if not pending:
                return
            results, item_s = pending.popleft().result()
            per_task = max(1, min(int(_TASK_S / max(item_s, 1e-6)), 2 * per_task, _MOST_PER_TASK))
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
