"""The process that trials run in, which does not outlive its owner.

It watches a pipe from the owner, which closes however the owner ends: a kernel restart, kill -9.
"""

import contextlib
import importlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO, Any, NamedTuple, TypeVar

import cloudpickle

from loaders.errors import LoaderError

Answer = TypeVar("Answer")
_TIMEOUT_S = 600
_POLL_S = 0.05
_MAX_LOG_CHARACTERS = 300


class TrialError(Exception):
    """One trial failed, and the study goes on."""


class StoppedError(Exception):
    """The user asked to stop, or time is up."""


class _Child(NamedTuple):
    """A running trial process, the pipe for calls to it, and the file that it prints to."""

    process: subprocess.Popen[bytes]
    connection: Connection
    log: IO[bytes]


class TrialProcess:
    """Runs one call at a time in another interpreter, which is started again after a crash."""

    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self._should_stop = should_stop
        self._child: _Child | None = None

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def start(self) -> None:
        """Starts the process, if it is not running, and returns while it imports its modules."""
        self._child = self._child or _start()

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Calls a function there. Whatever goes wrong in the call is raised as a TrialError."""
        try:
            request = cloudpickle.dumps((function, arguments))
        except Exception as error:
            raise TrialError(f"The trial cannot be pickled for its process: {error!r}") from error
        self.start()
        assert self._child
        process, connection, log = self._child
        deadline_s = time.monotonic() + _TIMEOUT_S
        try:
            connection.send_bytes(request)
            while not connection.poll(_POLL_S) and process.poll() is None:
                if self._should_stop():
                    raise StoppedError
                if time.monotonic() > deadline_s:
                    self.close()
                    raise TrialError(f"The trial did not end within {_TIMEOUT_S} s.")
            if not connection.poll():
                raise EOFError
            answer: Answer | TrialError = connection.recv()
        except (EOFError, OSError):
            status = process.wait()
            log.seek(0)
            printed = " ".join(log.read().decode(errors="replace").split())[-_MAX_LOG_CHARACTERS:]
            self.close()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise TrialError(f"The trial process died ({how}). {printed}".strip()) from None
        if isinstance(answer, TrialError):
            raise answer
        return answer

    def close(self) -> None:
        """Kills the process, if it is running. The next call starts another."""
        if self._child:
            process, connection, log = self._child
            self._child = None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # With any DataLoader workers.
            with process, connection, log:  # Leaving this closes all three.
                pass


def _start() -> _Child:
    """Starts an interpreter that runs `serve`, as the leader of its own process group."""
    ours, theirs = multiprocessing.Pipe()
    log = tempfile.TemporaryFile()  # noqa: SIM115
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as p; p.serve({theirs.fileno()})"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            # So that it finds the modules of the user's functions.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
    return _Child(process, ours, log)


def serve(descriptor: int) -> None:
    """Answers calls until the owner ends. This is the trial process's main function."""

    def die_with_owner() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_owner, daemon=True).start()
    connection = Connection(descriptor)
    importlib.import_module(
        "workbench.measuring.trials.baseline"
    )  # While the owner has other work.
    while True:
        request = connection.recv_bytes()
        try:
            function, arguments = pickle.loads(request)
            answer = function(*arguments)
        except Exception as error:
            answer = TrialError(str(error) if isinstance(error, LoaderError) else repr(error))
        connection.send(answer)
