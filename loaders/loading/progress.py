"""How far a loader has come, and where its next `iter()` starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from loaders.errors import LoaderError, checked_int


@dataclass
class Place:
    epoch: int
    samples_used: int = 0
    """By all ranks together."""


@dataclass
class Progress:
    next_epoch: int = 0
    resumed: Place | None = None
    current: Place | None = None
    """That of the latest iterator, which moves it."""

    def set_epoch(self, epoch: int) -> None:
        self.next_epoch, self.current = epoch, None

    def _start(self) -> Place:
        is_resumed = self.resumed and self.resumed.epoch == self.next_epoch
        return self.resumed if self.resumed and is_resumed else Place(self.next_epoch)

    def begin_epoch(self) -> Place:
        self.current, self.resumed = self._start(), None
        self.next_epoch += 1
        return self.current

    def save(self, identity: dict[str, Any]) -> dict[str, Any]:
        return vars(self.current or self._start()) | identity

    def load(self, state: Any, identity: dict[str, Any]) -> None:
        """`identity` is what must be the same for the order to be."""
        if not isinstance(state, Mapping) or not {"epoch", "samples_used", *identity} <= set(state):
            raise LoaderError(f"Expected what a Loader's state_dict() gave, not {state!r:.80}.")
        for name, value in identity.items():
            if state[name] != value:
                raise LoaderError(
                    f"The state was saved with {name}={state[name]!r}, and this loader has "
                    f"{value!r}."
                )
        epoch = checked_int("The state's epoch", state["epoch"], 0)
        used = checked_int(
            "The state's samples_used", state["samples_used"], 0, identity["samples"]
        )
        # After a whole epoch comes the next, unless set_epoch asks for the nothing that is left.
        self.resumed = Place(epoch, used)
        self.set_epoch(epoch + (used == identity["samples"]))
