"""How far a Loader has come, where its next `iter()` starts, and its `state_dict`."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from loaders.errors import LoaderError, checked_int, warn
from loaders.loading.order.sampling import Sampling
from loaders.settings import LoadSettings


@dataclass
class EpochPosition:
    """A point in an epoch. The names of its fields are keys of the saved state."""

    epoch: int
    samples_used: int = 0
    """How many samples all ranks together have had. Buckets and a batch_sampler count batches."""
    shares: list[list[int]] = field(default_factory=list)
    """A pair of `samples_used` and the number of ranks, for each time that this number changed."""


@dataclass
class Progress:
    """Counts a Loader's epochs. An epoch counts only once it has given a batch.

    That is because training frameworks make iterators that they never use, and call `set_epoch`
    either before or after `iter()`.
    """

    next_epoch: int = 0
    resumed: EpochPosition | None = None
    """The position from a loaded state, until an epoch begins."""
    current: EpochPosition | None = None
    """The position of the latest epoch, which that epoch advances."""
    began_at: int = 0
    """The `samples_used` at which the latest epoch began."""

    def set_epoch(self, epoch: int) -> None:
        """Sets the next epoch. If the latest is that one and is unused, its position is kept."""
        unused = self._unused_position()
        if unused is None or unused.epoch != epoch:
            self.current = None
        self.next_epoch = epoch

    def upcoming(self, world: int) -> EpochPosition:
        """The position at which the next epoch would begin, for this many ranks."""
        position = self._next_start()
        if not position.shares or position.shares[-1][1] != world:
            position.shares.append([position.samples_used, world])
        return position

    def begin_epoch(self, world: int) -> EpochPosition:
        """Starts the next epoch for this many ranks, and gives the position for it to advance."""
        position = self.upcoming(world)
        self.current = position
        self.resumed = None
        self.began_at = position.samples_used
        self.next_epoch += 1
        return position

    def undo_if_unused(self, position: EpochPosition) -> None:
        """Makes an epoch that is ending the next one again, if it has given no batch."""
        if position is self._unused_position() and self.next_epoch == position.epoch + 1:
            self.next_epoch = position.epoch

    def resume(self, position: EpochPosition, epoch_samples: int) -> None:
        """Makes the next epoch go on from a saved position.

        If the saved epoch was complete, the one after it comes next. Calling `set_epoch` with the
        saved epoch then gives no batches.
        """
        self.current = None
        self.resumed = position
        is_complete = position.samples_used == epoch_samples
        self.next_epoch = position.epoch + 1 if is_complete else position.epoch

    @property
    def position(self) -> EpochPosition:
        """The position after the last batch that was taken."""
        return self.current or self._next_start()

    @property
    def starts_part_way(self) -> bool:
        """Whether the next epoch would skip samples that have been used."""
        return self._next_start().samples_used > 0

    def _unused_position(self) -> EpochPosition | None:
        """The position of the latest epoch, if that has given no batch."""
        is_unused = self.current is not None and self.current.samples_used == self.began_at
        return self.current if is_unused else None

    def _next_start(self) -> EpochPosition:
        known = self._unused_position() or self.resumed
        if known and known.epoch == self.next_epoch:
            return copy.deepcopy(known)
        return EpochPosition(self.next_epoch)


def save_state(progress: Progress, settings: LoadSettings, sampling: Sampling) -> dict[str, Any]:
    """Gives a Loader's state: its position, and what its order follows from."""
    position = progress.position
    order = _describe_order(settings, sampling, position.epoch)
    state = asdict(position) | order | {"selection": sampling.selection}
    if sampling.bucket_digest:
        state["bucket_digest"] = sampling.bucket_digest
    seen_epoch, seen_length = sampling.seen_length or (None, None)
    if seen_epoch == position.epoch and seen_length != order["samples"]:
        state["seen_length"] = seen_length
    return state


def load_state(state: Any, progress: Progress, settings: LoadSettings, sampling: Sampling) -> None:
    """Resumes `progress` from a saved state. It refuses the state of another order."""
    if not isinstance(state, Mapping) or not state.keys() >= vars(EpochPosition(0)).keys():
        raise LoaderError(f"Expected what a Loader's state_dict() gave, not {state!r:.80}.")
    epoch = checked_int("The state's epoch", state["epoch"], 0)
    order = _describe_order(settings, sampling, epoch)
    # A repaired or damaged image may have changed its bucket, and so the number of batches.
    has_other_buckets = state.get("bucket_digest", "") != sampling.bucket_digest
    for name, value in order.items():
        if state.get(name) != value and not (has_other_buckets and name == "samples"):
            raise LoaderError(
                f"The state was saved with {name}={state.get(name)!r}, and this loader has "
                f"{value!r}."
            )
    length = checked_int("The state's length", state.get("seen_length", state.get("samples")), 0)
    used = checked_int("The state's samples_used", state["samples_used"], 0, length)
    position = EpochPosition(epoch, used, _checked_shares(state["shares"], used))
    if has_other_buckets:
        position = _in_other_buckets(position, length, order["samples"])
        length = order["samples"]
    sampling.seen_length = epoch, length
    progress.resume(position, length)
    if state.get("selection", "") != sampling.selection:
        warn(
            "The state was saved with other indices or weights, so the resumed run draws "
            "other samples. If they come from a random split, give it a seed."
        )


def _in_other_buckets(saved: EpochPosition, saved_batches: int, batches: int) -> EpochPosition:
    """The position from which no sample is lost, in an epoch that is now cut into other batches."""
    if saved.samples_used == saved_batches:
        return EpochPosition(saved.epoch, batches)
    if saved.samples_used:
        warn(
            "Some images are in other buckets than when the state was saved, so its epoch starts "
            "again from the beginning."
        )
    return EpochPosition(saved.epoch)


def warn_if_not_repeatable(names: list[str]) -> None:
    """Names the transforms and the sampler that would draw other numbers in a resumed run."""
    if names:
        warn(
            "The resumed run will not be exact, since these do not follow the loader's seed: "
            f"{', '.join(names)}."
        )


def _describe_order(settings: LoadSettings, sampling: Sampling, epoch: int) -> dict[str, Any]:
    """What two loaders must agree on to have the same order in this epoch."""
    facts = {"seed": settings.seed, "order": settings.order, "samples": sampling.length_of(epoch)}
    if sampling.block_sizes:
        facts["shuffle_bytes"] = settings.shuffle_bytes
    return facts | sampling.facts()


def _checked_shares(shares: Any, samples_used: int) -> list[list[int]]:
    try:
        return [
            [
                checked_int("A position in the state's shares", start, 0, samples_used),
                checked_int("A world size in the state's shares", world, 1),
            ]
            for start, world in shares
        ]
    except (TypeError, ValueError) as error:
        raise LoaderError(f"The state's shares are not valid: {shares!r:.60}.") from error
