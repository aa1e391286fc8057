"""Keeping an engine's threads for the next epoch, since starting hundreds takes a while."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from loaders.interrupts import Finalizer
from loaders.loading.engine.threads import Engine

_KEPT_S_PER_THREAD = 0.01
"""This is 50 times what a thread takes to start. After a longer pause, starting is not noticed."""


class Lease:
    """One use of an engine. It ends with the engine stopped or passed on, whichever comes first.

    Any thread may stop it, at any time.
    """

    def __init__(self) -> None:
        self.engine: Engine | None = None
        self._timer: threading.Timer | None = None
        self._heir: dict[None, Lease | None] = {}
        """`setdefault` settles it without a lock, which a finalizer or a fork could find held."""

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._heir.setdefault(None, None) is None and (engine := self.engine):
            engine.stop()
        self.engine = None

    def stop_after(self, seconds: float) -> None:
        self._timer = threading.Timer(seconds, self.stop)
        self._timer.name, self._timer.daemon = "loaders-idle", True
        try:
            self._timer.start()
        except RuntimeError:  # The system has no thread to spare.
            self.stop()

    def pass_to(self, heir: "Lease") -> bool:
        """Gives the engine to another lease, unless it has been stopped."""
        heir.engine = self.engine  # First, so that a Ctrl-C cannot leave it with no owner.
        has_passed = self._heir.setdefault(None, heir) is heir
        self.stop()
        return has_passed


class IdleEngines:
    """A Loader's engines between epochs. They stop soon, or at once if this is dropped."""

    def __init__(self) -> None:
        self._leases: deque[Lease] = deque()
        Finalizer(self, _stop_each, self._leases, must_finish=True)

    def keep(self, lease: Lease) -> None:
        """Takes an engine whose every batch has been waited for."""
        if engine := lease.engine:
            self._leases.append(lease)
            lease.stop_after(engine.thread_count * _KEPT_S_PER_THREAD)

    def pass_to(self, heir: Lease, fits: Callable[[Engine], bool]) -> bool:
        """Gives the lease an engine that fits, if there is one."""
        with contextlib.suppress(IndexError):
            while lease := self._leases.pop():
                if (engine := lease.engine) and fits(engine) and lease.pass_to(heir):
                    return True
                lease.stop()
        return False


def _stop_each(leases: deque[Lease]) -> None:
    for lease in list(leases):
        lease.stop()
