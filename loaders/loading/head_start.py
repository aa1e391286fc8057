"""Making an epoch's first batches before it starts, so that the trainer does not wait for them.

Nothing here changes the Loader or calls the user's code. An epoch that turns out to be another
one than was foreseen simply starts afresh.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterable

from loaders.interrupts import Finalizer
from loaders.loading.checkpoint import EpochPosition
from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.feed import Feed
from loaders.loading.order.sampling import Sampling

_POLL_S = 0.01
_JOIN_S = 2.0
_in_use: "weakref.WeakSet[NextEpoch]" = weakref.WeakSet()


class NextEpoch:
    """Holds a Loader's head start, if it has one, and ends that when it is dropped."""

    def __init__(self) -> None:
        self._held: _HeadStart | None = None
        # Held weakly, since a plan may lead back to the Loader through a user's function.
        self._started: weakref.WeakSet[_HeadStart] = weakref.WeakSet()
        Finalizer(self, _discard_each, self._started, must_finish=True)
        _in_use.add(self)

    def prepare(self, plan: EpochPlan, position: EpochPosition) -> None:
        """Gives this epoch a head start, unless that is turned off or would run the user's code.

        Such code may have side effects, draw from a global generator, or change between epochs.
        """
        self.discard()
        if not (plan.settings.head_start and plan.num_workers and plan.blob_fields):
            return
        if plan.stage_to:  # Between epochs, the folder is the user's to empty.
            return
        sampling = plan.sampling.for_looking_ahead()
        if sampling is None or plan.program.has_python_steps:
            return
        head_start = self._held = _HeadStart(plan, position, sampling)
        self._started.add(head_start)
        with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
            head_start.start()

    def feed_for(self, plan: EpochPlan, position: EpochPosition) -> Feed:
        """Gives the feed of an epoch that starts now, which is the head start's if that fits."""
        held = self._held
        is_expected = held and (held.plan, held.position) == (plan, position)
        feed = held.hand_over() if held and is_expected else None
        self.discard()
        if feed and plan.sampling.sampler is None:
            return feed
        order = plan.sampling.of_epoch(position.epoch, position.shares)
        if feed and feed.order.equals(order):  # The head start saw only a copy of the sampler.
            return feed
        if feed:
            feed.stop()
        return Feed(plan, position.epoch, order, position.samples_used)

    def discard(self, unless_epoch: int | None = None) -> None:
        held = self._held
        if held and held.position.epoch != unless_epoch:
            self._held = None
            held.discard()


class _HeadStart(threading.Thread):
    """A thread that starts the Feed of the epoch that is expected to begin at `position`.

    Once the first batches are made, it ends the feed's threads and itself. So a Loader that has
    had its last epoch keeps no thread.
    """

    def __init__(self, plan: EpochPlan, position: EpochPosition, sampling: Sampling) -> None:
        super().__init__(name="loaders-head-start", daemon=True)
        self.plan = plan
        self.position = position
        self._sampling = sampling
        self._feed: Feed | None = None
        self._must_end = threading.Event()
        self._process_id = os.getpid()

    def run(self) -> None:
        position = self.position
        with contextlib.suppress(Exception):  # The epoch itself will meet the error, and raise it.
            order = self._sampling.of_epoch(position.epoch, position.shares)
            feed = Feed(self.plan, position.epoch, order, position.samples_used)
            feed.start()
            while not self._must_end.wait(_POLL_S):
                if feed.is_idle:
                    feed.rest()
                    break
            self._feed = feed

    def hand_over(self) -> Feed | None:
        """Ends the thread, and gives its feed. A failed sample gets another try in a new feed."""
        if not self._end(timeout_s=None):
            return None
        feed, self._feed = self._feed, None
        if feed and any(batch.has_failed for batch in feed.submitted):
            feed.stop()
            return None
        return feed

    def discard(self) -> None:
        if self._end(_JOIN_S):
            feed, self._feed = self._feed, None
            if feed:
                feed.stop()

    def _end(self, timeout_s: float | None) -> bool:
        """Ends the thread and gives True, unless this is a fork, which has no such thread."""
        if os.getpid() != self._process_id:
            return False
        self._must_end.set()
        if self.is_alive() and threading.current_thread() is not self:  # As in a collection.
            self.join(timeout_s)
        return True


def _discard_each(head_starts: Iterable[_HeadStart]) -> None:
    for head_start in list(head_starts):
        head_start.discard()


def _discard_all() -> None:
    for next_epoch in list(_in_use):
        next_epoch.discard()


# Before `atexit` has its turn, Python waits for all the reads that are queued in thread pools.
threading._register_atexit(_discard_all)  # type: ignore[attr-defined]  # noqa: SLF001
