"""What the user has set by hand. It is kept beside the study, to outlast the kernel."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from loaders import LoaderError
from loaders.errors import warn
from loaders.settings import KNOBS
from loaders.storage import write_text
from workbench.api.goal import Goal
from workbench.results.base import Result
from workbench.results.study import StudyResult
from workbench.tuning.forecast import Scenario

_FILE_NAME = "workbench.json"
GOAL_PARTS = tuple(field.name for field in dataclasses.fields(Goal))
_SET_IN_SWEEP = (*KNOBS, "storage", "crop_size", "sample_size", "time_budget_s", "scratch")


class Wishes(Result):
    """Edits of the goal, what-ifs, and a point that was picked by hand.

    The cell's options are noted too, each as its repr. One that the cell changes overrules what
    was set by hand, and one that it merely repeats does not.
    """

    edits: dict[str, Any] = Field(default_factory=dict)
    """Values by the name of a part of a Goal or of a Scenario. None clears that part."""
    picked: int | None = None
    cell_goal: dict[str, str] = Field(default_factory=dict)
    """The cell's goal when the edits were made."""
    cell_sweep: dict[str, str] = Field(default_factory=dict)
    """The cell's options for the Sweep tab when the study was begun."""

    def goal(self, base: Goal) -> Goal:
        edits = {name: value for name, value in self.edits.items() if name in GOAL_PARTS}
        cleared = {name: getattr(Goal(), name) for name, value in edits.items() if value is None}
        return dataclasses.replace(base, **edits | cleared)

    def scenario(self) -> Scenario:
        return Scenario(**{name: v for name, v in self.edits.items() if name not in GOAL_PARTS})

    def note_goal_of(self, options: dict[str, Any]) -> None:
        """Drops the edits of those parts of the goal that the cell has changed."""
        now = _reprs(options, GOAL_PARTS)
        self.edits = {n: v for n, v in self.edits.items() if now.get(n) == self.cell_goal.get(n)}
        self.cell_goal = now

    def note_sweep_of(self, options: dict[str, Any]) -> None:
        self.cell_sweep = _reprs(options, _SET_IN_SWEEP)

    def standing(self, options: dict[str, Any]) -> dict[str, Any]:
        """The cell's options, less those whose place the study's own settings have taken."""
        repeated = _reprs(options, _SET_IN_SWEEP).items() & self.cell_sweep.items()
        return {name: value for name, value in options.items() if name not in dict(repeated)}


class _File(Result):
    studies: dict[str, Wishes] = Field(default_factory=dict)
    """By the time at which each was made. A folder may hold earlier studies too."""


def recall(folder: Path, study: StudyResult) -> Wishes:
    """Gives the wishes that were saved for this study, or else new ones."""
    try:
        saved = _read(folder).studies.get(study.created, Wishes())
        saved.goal(Goal())  # These check the values.
        saved.scenario()
    except (ValidationError, LoaderError, TypeError):
        warn(f"{folder / _FILE_NAME} is damaged, so the goal and the what-ifs start afresh.")
        return Wishes()
    return saved


def keep(wishes: Wishes, folder: Path, study: StudyResult) -> None:
    """Saves them if the folder is there. Failing to is no reason to refuse an edit."""
    if not folder.is_dir():
        return
    file = _File()
    with contextlib.suppress(ValidationError):
        file = _read(folder)
    file.studies[study.created] = wishes
    with contextlib.suppress(LoaderError):
        write_text(folder / _FILE_NAME, file.model_dump_json() + "\n")


def _read(folder: Path) -> _File:
    try:
        return _File.model_validate_json((folder / _FILE_NAME).read_bytes())
    except OSError:
        return _File()


def _reprs(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    return {name: repr(options[name]) for name in names if name in options}
