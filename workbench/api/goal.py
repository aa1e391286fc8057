"""What a recommendation is asked to meet."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from loaders import LoaderError
from loaders.errors import check_choice, checked_float, checked_positive
from workbench.results import study as stored


class _DefaultFloor(float):
    """The fidelity floor that nobody asked for. It has a type of its own, to be told by that."""


_DEFAULT_FLOOR_DB = _DefaultFloor(stored.DEFAULT_MIN_PSNR_DB)


@dataclass(frozen=True)
class Goal:
    """What a recommendation should meet.

    Args:
        demand: The img/s that one rank's trainer can take, or a Profile of its step.
        max_bytes: A limit on the dataset's size.
        min_psnr_db: The fidelity floor.
        prefer: "balanced", "fastest", "smallest", "lossless" or "faithful". See `Study.recommend`.
    """

    demand: float | None = None
    max_bytes: float | None = None
    min_psnr_db: float = _DEFAULT_FLOOR_DB
    prefer: str = "balanced"

    def __post_init__(self) -> None:
        object.__setattr__(self, "demand", _images_per_s(self.demand))
        for name in ("demand", "max_bytes"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, checked_positive(name, getattr(self, name)))
        if not isinstance(self.min_psnr_db, _DefaultFloor):
            floor_db = checked_float("min_psnr_db", self.min_psnr_db, 0)
            object.__setattr__(self, "min_psnr_db", floor_db)
        check_choice("prefer", self.prefer, get_args(stored.Preference))


def _images_per_s(demand: Any) -> Any:
    """Takes the demand out of a Profile. Anything else is returned as it is."""
    if not hasattr(demand, "demand"):
        return demand
    if demand.demand is None:
        raise LoaderError(
            "That profile had no trainer, so it has no demand. Give it step or step_ms."
        )
    return demand.demand


def override_goal(goal: Goal, **parts: Any) -> Goal:
    """Gives the goal with those parts replaced that are not None."""
    return replace(goal, **{name: part for name, part in parts.items() if part is not None})


def to_stored_goal(goal: Goal) -> stored.Goal:
    """Converts a goal to the form that a study's document holds."""
    is_floor_given = not isinstance(goal.min_psnr_db, _DefaultFloor)
    return stored.Goal(**vars(goal), is_floor_given=is_floor_given)


def from_stored_goal(goal: stored.Goal) -> Goal:
    floor_db = goal.min_psnr_db if goal.has_own_floor else _DEFAULT_FLOOR_DB
    return Goal(goal.demand, goal.max_bytes, floor_db, goal.prefer)
