"""What a recommendation is asked to meet."""

from dataclasses import dataclass
from typing import Any

from loaders import LoaderError
from loaders.errors import checked_float, checked_positive
from workbench.results import study as stored


@dataclass(frozen=True)
class Goal:
    """What a recommendation should meet.

    Args:
        demand: The img/s that one rank's trainer can take, or a Profile of its step. None asks for
            the fastest setting.
        max_bytes: A limit on the dataset's size.
        min_psnr_db: The fidelity floor.
    """

    demand: float | None = None
    max_bytes: float | None = None
    min_psnr_db: float = stored.DEFAULT_MIN_PSNR_DB

    def __post_init__(self) -> None:
        object.__setattr__(self, "demand", _images_per_s(self.demand))
        for name in ("demand", "max_bytes"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, checked_positive(name, getattr(self, name)))
        object.__setattr__(self, "min_psnr_db", checked_float("min_psnr_db", self.min_psnr_db, 0))


def _images_per_s(demand: Any) -> Any:
    """Takes the demand out of a Profile. Anything else is returned as it is."""
    if not hasattr(demand, "demand"):
        return demand
    if demand.demand is None:
        raise LoaderError(
            "That profile had no trainer, so it has no demand. Give it step or step_ms."
        )
    return demand.demand


def override_goal(
    goal: Goal, *, demand: Any, max_bytes: float | None, min_psnr_db: float | None
) -> Goal:
    """Gives the goal with those parts replaced that are not None."""
    return Goal(
        demand=goal.demand if demand is None else demand,
        max_bytes=goal.max_bytes if max_bytes is None else max_bytes,
        min_psnr_db=goal.min_psnr_db if min_psnr_db is None else min_psnr_db,
    )


def to_stored_goal(goal: Goal) -> stored.Goal:
    """Converts a goal to the form that a study's document holds."""
    return stored.Goal(**vars(goal))
