"""How far a loader has come, and where its next `iter()` starts."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from loaders.errors import LoaderError, checked_int

Identity = Callable[[int], dict[str, Any]]
"""For an epoch, what must be the same for its order to be."""


@dataclass
class EpochPosition:
    epoch: int
    samples_used: int = 0
    """By all ranks together."""
    shares: list[list[int]] = field(default_factory=list)
    """Each place from which another number of ranks has shared the epoch, and that number."""


@dataclass
class Progress:
    next_epoch: int = 0
    resumed: EpochPosition | None = None
    current: EpochPosition | None = None
    """That of the latest iterator, which moves it."""
    began_at: int = 0

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls it after `iter()`, and then may or may not call `iter()` again."""
        if not (self._is_untouched() and self.current and self.current.epoch == epoch):
            self.current = None
        self.next_epoch = epoch

    def close(self, place: EpochPosition) -> None:
        """An iterator that is dropped unused was no epoch.

        Lightning makes one, to see that it can.
        """
        if place is self.current and self._is_untouched() and self.next_epoch == place.epoch + 1:
            self.next_epoch = place.epoch

    def _is_untouched(self) -> bool:
        return bool(self.current and self.current.samples_used == self.began_at)

    def _start(self) -> EpochPosition:
        place = self.current if self._is_untouched() else self.resumed
        return (
            copy.deepcopy(place)
            if place and place.epoch == self.next_epoch
            else EpochPosition(self.next_epoch)
        )

    @property
    def starts_part_way(self) -> bool:
        return self._start().samples_used > 0

    def begin_epoch(self, world: int) -> EpochPosition:
        place = self._start()
        if not place.shares or place.shares[-1][1] != world:
            place.shares.append([place.samples_used, world])
        self.current, self.resumed, self.began_at = place, None, place.samples_used
        self.next_epoch += 1
        return place

    def save(self, identity_of: Identity) -> dict[str, Any]:
        place = self.current or self._start()
        return asdict(place) | identity_of(place.epoch)

    def load(self, state: Any, identity_of: Identity) -> None:
        if not isinstance(state, Mapping) or not state.keys() >= vars(EpochPosition(0)).keys():
            raise LoaderError(f"Expected what a Loader's state_dict() gave, not {state!r:.80}.")
        epoch = checked_int("The state's epoch", state["epoch"], 0)
        identity = identity_of(epoch)
        for name, value in identity.items():
            if state.get(name) != value:
                raise LoaderError(
                    f"The state was saved with {name}={state.get(name)!r}, and this loader has "
                    f"{value!r}."
                )
        used = checked_int(
            "The state's samples_used", state["samples_used"], 0, identity["samples"]
        )
        # After a whole epoch comes the next, unless set_epoch asks for the nothing that is left.
        try:
            shares = [
                [checked_int("A place", a, 0, used), checked_int("A world size", b, 1)]
                for a, b in state["shares"]
            ]
        except (TypeError, ValueError) as error:
            raise LoaderError(
                f"The state's shares are not valid: {state['shares']!r:.60}."
            ) from error
        self.current, self.resumed = None, EpochPosition(epoch, used, shares)
        self.set_epoch(epoch + (used == identity["samples"]))
