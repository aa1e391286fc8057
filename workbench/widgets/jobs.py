"""The workbench's slow work, which runs on one thread so that nothing disturbs a timing."""

import queue
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from loaders import LoaderError
from workbench.measuring.trials.process import StoppedError

Value = TypeVar("Value")
_CLOSE_TIMEOUT_S = 10
_PROGRESS_EVERY_S = 0.5


@dataclass
class Job:
    """A long task that the user started, and can stop."""

    title: str
    share: float | None = None
    """How much of it is done, if that is known."""
    caption: str = ""
    on_stop: Callable[[], None] = lambda: None


class Jobs:
    """Runs tasks one at a time. At most one of them is a Job.

    It has a daemon thread, not a ThreadPoolExecutor. Python joins an executor's threads at exit,
    even before it calls `atexit` functions, so a running sweep would keep its kernel alive.

    Args:
        on_progress: Is called when the job has advanced, at most twice a second.
        on_change: Is called when a task has ended.
    """

    def __init__(self, on_progress: Callable[[], None], on_change: Callable[[], None]) -> None:
        self.running: Job | None = None
        self.stopping = threading.Event()
        self._on_progress = on_progress
        self._on_change = on_change
        self._reported_s = 0.0
        self._tasks: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="workbench", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        return not self._tasks.unfinished_tasks

    def submit(self, task: Callable[[], None]) -> None:
        """Queues a task, which must not raise."""
        if not self._is_closed:
            self._tasks.put(task)

    def start(self, title: str, task: Callable[[], None]) -> None:
        """Queues a task as the job. If there is one already, as after a double click, it is not."""
        if self.running:
            return

        def run() -> None:
            task()
            self.running = None

        self.stopping.clear()
        self.running = Job(title)
        self.submit(run)

    def stop(self) -> None:
        """Asks the job to end, if there is one."""
        job = self.running  # The thread may clear it at any moment.
        if job:
            self.stopping.set()
            job.on_stop()

    def report(self, share: float, caption: str) -> None:
        """Notes how far the job has come."""
        assert self.running
        self.running.share = share
        self.running.caption = caption
        if time.monotonic() - self._reported_s > _PROGRESS_EVERY_S:
            self._on_progress()
            self._reported_s = time.monotonic()

    def counter(self, noun: str) -> Callable[[int, int], None]:
        """Makes a progress callback for work on samples, which also ends that work on Stop."""

        def update(done: int, total: int) -> None:
            if self.stopping.is_set():
                raise StoppedError
            self.report(done / max(total, 1), f"{done:,} of {total:,} {noun}")

        return update

    def wait(self) -> None:
        """Blocks until no task is left, including those that tasks have submitted."""
        self._tasks.join()

    def close(self) -> None:
        """Drops the tasks that have not begun, and waits a while for the one that has."""
        self._is_closed = True
        self.stop()
        self._tasks.put(None)
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _work(self) -> None:
        while task := self._tasks.get():
            if not self._is_closed:
                try:
                    task()
                    self._on_change()
                except Exception:  # It is a fault of ours, but the next task may still work.
                    traceback.print_exc()
            self._tasks.task_done()
        self._tasks.task_done()


class Latest(Generic[Value]):
    """A value that is worked out in the background, for whatever was asked for last."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._wanted: object = None
        self._answered: object = None
        self.value: Value | None = None
        """The last result. It may be for an earlier question, and outlasts an error."""
        self.error: str | None = None

    @property
    def is_pending(self) -> bool:
        return self._answered is not self._wanted

    @property
    def current(self) -> Value | None:
        """The result for the latest question, once there is one."""
        return None if self.is_pending or self.error or self._wanted is None else self.value

    def was_asked(self, question: object) -> bool:
        return question == self._wanted

    def ask(self, question: object, answer: Callable[[], Value]) -> None:
        """Has `answer` called, unless the question equals the last one."""
        if self.was_asked(question):
            return
        self._wanted = question
        self.error = None

        def task() -> None:
            if self._wanted is not question:
                return
            value, error = self.value, None
            try:
                value = answer()
            except Exception as failure:
                error = error_text(failure)
            if self._wanted is question:
                self.value, self.error, self._answered = value, error, question

        self._jobs.submit(task)

    def check_wanted(self, question: object) -> None:
        """Ends a slow answer whose question has been replaced."""
        if not self.was_asked(question):
            raise StoppedError

    def forget(self) -> None:
        """Makes the next question count as new."""
        self._wanted = self._answered = None


def error_text(error: Exception) -> str:
    """Words any error for a panel, since in a thread or a callback nobody would see it."""
    if isinstance(error, LoaderError):
        return str(error)
    return f"Something unexpected went wrong: {error!r}"
