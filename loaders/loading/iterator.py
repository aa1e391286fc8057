"""What `iter(loader)` gives: an Epoch, made safe for the user's threads and forks."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

from loaders.errors import LoaderError
from loaders.loading.epoch import Epoch


class EpochIterator(Iterator[Any]):
    """Gives an epoch's batches, and closes the epoch after the last one or at an error.

    Several threads may take batches. They do so one at a time.
    """

    def __init__(self, epoch: Epoch) -> None:
        self._epoch: Epoch | None = epoch
        """It is None once the iterator is closed."""
        self._length = len(epoch)
        self._is_closing = False
        self._lock = threading.RLock()
        self._process_id = os.getpid()

    def __len__(self) -> int:
        return self._length

    def __next__(self) -> Any:
        if self._is_in_a_fork():  # Checked first, since a fork may copy a held lock.
            raise LoaderError(
                "An iterator does not survive a fork. Call iter(loader) in the child."
            )
        with self._lock:
            epoch = self._epoch
            if epoch is None or epoch.is_finished:
                self.close()
                raise StopIteration
            try:
                batch = epoch.next_batch()
            except BaseException as error:
                was_closed_by_another_thread = self._is_closing and isinstance(error, Exception)
                self.close()
                if was_closed_by_another_thread:
                    raise StopIteration from None
                raise
            if epoch.is_finished:
                self.close()
            return batch

    def close(self) -> None:
        """Ends the epoch early. Any thread may call it."""
        self._is_closing = True
        if (epoch := self._epoch) is not None:
            epoch.stop()  # Before taking the lock, which a thread that waits for a batch holds.
        with contextlib.nullcontext() if self._is_in_a_fork() else self._lock:
            if self._epoch is not None:
                self._epoch.close()
                self._epoch = None

    def _is_in_a_fork(self) -> bool:
        return os.getpid() != self._process_id
