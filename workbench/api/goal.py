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
        demand: The img/s that one rank's trainer can take. None asks for the fastest setting.
        max_bytes: A limit on the dataset's size.
        min_psnr_db: The fidelity floor.
    """

    demand: float | None = None
    max_bytes: float | None = None
    min_psnr_db: float = stored.DEFAULT_MIN_PSNR_DB

    def __post_init__(self) -> None:
        for name in ("demand", "max_bytes"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, checked_positive(name, getattr(self, name)))
        object.__setattr__(self, "min_psnr_db", checked_float("min_psnr_db", self.min_psnr_db, 0))


def override_goal(
    goal: Goal, *, demand: Any, max_bytes: float | None, min_psnr_db: float | None
) -> Goal:
    """Gives the goal with those parts replaced that are not None.

    `demand` may be a Profile that measured a trainer.
    """
    if hasattr(demand, "demand"):
        if demand.demand is None:
            raise LoaderError(
                "That profile had no trainer, so it has no demand. Give it step or step_ms."
            )
        demand = demand.demand
    return Goal(
        demand=goal.demand if demand is None else demand,
        max_bytes=goal.max_bytes if max_bytes is None else max_bytes,
        min_psnr_db=goal.min_psnr_db if min_psnr_db is None else min_psnr_db,
    )


def to_stored_goal(goal: Goal) -> stored.Goal:
    """Converts a goal to the form that a study's document holds."""
    return stored.Goal(**vars(goal))
