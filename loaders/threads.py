"""Thread pools, with an error that says what to do when the system refuses a thread."""

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from loaders.errors import LoaderError

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASK_S = 0.004
"""Quick items are grouped into tasks this long, so that handing one over costs little."""
_MAX_ITEMS_PER_TASK = 64
_TASKS_PER_THREAD = 4


@contextlib.contextmanager
def reporting_thread_limits() -> Iterator[None]:
    """Turns the system's refusal to start a thread into a LoaderError."""
    try:
        yield
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        raise LoaderError(
            "The system would not start another thread. Lower num_workers or read_concurrency, or "
            "raise the limit on processes (ulimit -u, or a container's pids limit) or on address "
            "space (ulimit -v)."
        ) from error


class ThreadPool(ThreadPoolExecutor):
    """An executor that raises a LoaderError if it cannot start a thread."""

    def submit(
        self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any
    ) -> Future[Result]:
        with reporting_thread_limits():
            return super().submit(function, *arguments, **keywords)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Maps items in threads, keeps their order, and holds only a few results at a time."""
    if not threads:
        yield from map(function, items)
        return

    def run(group: list[Item]) -> tuple[list[Result], float]:
        start_s = time.thread_time()
        results = [function(item) for item in group]
        return results, (time.thread_time() - start_s) / len(group)

    remaining = iter(items)
    items_per_task = 1
    pending: deque[Future[tuple[list[Result], float]]] = deque()
    pool = ThreadPool(threads, "loaders-write")
    try:
        while True:
            while len(pending) < _TASKS_PER_THREAD * threads:
                group = list(itertools.islice(remaining, items_per_task))
                if not group:
                    break
                pending.append(pool.submit(run, group))
            if not pending:
                return
            results, item_s = pending.popleft().result()
            fitting = int(_TASK_S / max(item_s, 1e-6))
            items_per_task = max(min(fitting, 2 * items_per_task, _MAX_ITEMS_PER_TASK), 1)
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
