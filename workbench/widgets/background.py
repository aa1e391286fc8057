"""The thread on which the widget does its slow work."""

import queue
import threading
from collections.abc import Callable

_CLOSE_TIMEOUT_S = 10


class BackgroundThread:
    """Runs tasks one at a time, so that none disturbs another's timings. A task must not raise.

    It is a daemon thread, not a ThreadPoolExecutor. Python joins an executor's threads at exit,
    even before it calls `atexit` functions, so a running sweep would keep its kernel alive.
    """

    def __init__(self) -> None:
        self._tasks: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="workbench", daemon=True)
        self._thread.start()

    def submit(self, task: Callable[[], None]) -> None:
        if not self._is_closed:
            self._tasks.put(task)

    def wait(self) -> None:
        """Blocks until no task is left, including those that tasks have submitted."""
        self._tasks.join()

    def close(self) -> None:
        """Drops the tasks that have not begun, and waits a while for the one that has."""
        self._is_closed = True
        self._tasks.put(None)
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _work(self) -> None:
        while task := self._tasks.get():
            if not self._is_closed:
                task()
            self._tasks.task_done()
        self._tasks.task_done()
