"""Starting threads, with an error that says what to do when the system refuses one."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from loaders.errors import LoaderError

Result = TypeVar("Result")


@contextlib.contextmanager
def reporting_thread_limits() -> Iterator[None]:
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
