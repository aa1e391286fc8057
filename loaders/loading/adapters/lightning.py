"""What Lightning expects of a DataLoader.

It sets the epoch through `loader.sampler.set_epoch`. When it resumes from a checkpoint, it does so
only after it has called `iter(loader)`, and then takes its batches from that same iterator.
"""

from collections.abc import Callable
from dataclasses import dataclass

from loaders.loading.epoch import Epoch
from loaders.loading.iterator import EpochIterator


@dataclass
class SamplerStandIn:
    """The parts of a torch sampler that training frameworks use: `set_epoch` and `len`."""

    set_epoch: Callable[[int], None]
    _count_samples: Callable[[], int]

    def __len__(self) -> int:
        return self._count_samples()


class MovableIterator(EpochIterator):
    """An iterator that can be moved to another epoch, until it has given a batch."""

    def move_to(self, number: int, start_epoch: Callable[[], Epoch]) -> None:
        """Replaces its epoch by `start_epoch()`, unless it is too late or nothing would change."""
        if self._is_in_a_fork() or not self._can_move_to(number):
            return  # Without the lock, which a thread that waits for a later batch may hold.
        with self._lock:
            if self._epoch is not None and self._can_move_to(number):
                self._epoch.close()
                self._epoch = None  # In case the next one fails to start.
                self._epoch = start_epoch()
                self._length = len(self._epoch)

    def _can_move_to(self, number: int) -> bool:
        epoch = self._epoch
        return epoch is not None and not epoch.batches_taken and epoch.number != number
