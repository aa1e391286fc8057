"""Running a sweep for a user: progress, saving after each trial, and Ctrl-C."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from loaders import LoaderError, config
from loaders.errors import warn
from loaders.fields import Image
from loaders.storage.files import reporting_os_errors
from loaders.transforms.program import plans_of
from workbench.measuring.machine import this_machine
from workbench.measuring.survey import open_studied
from workbench.results.study import StudyResult
from workbench.tuning.planning import USERS_LOADER, planned_trials
from workbench.tuning.sweep import Sweep


@dataclass
class Run:
    sweep: Sweep
    save_to: Path | None = None
    unsaved: str | None = None
    """Why the latest save failed, if it did."""

    @classmethod
    def again(
        cls,
        study: StudyResult,
        source: Any,
        functions: Sequence[Callable[..., Any]],
        baseline: Any,
        model: Any,
    ) -> "Run":
        """For a study that was opened from a file."""
        survey, then, now = study.survey, study.machine, this_machine()
        if (then.cpu, then.cores, then.decoder) != (now.cpu, now.cores, now.decoder):
            raise LoaderError(
                f"The study began on {then.cores} cores of {then.cpu} with {then.decoder}, and "
                f"this is {now.cores} of {now.cpu} with {now.decoder}. "
                "Their timings cannot be mixed."
            )
        if source is None and survey.origin is None:
            raise LoaderError("The study was of a Python dataset. Pass it again: resume(dataset).")
        if baseline is None and any(c.baseline == USERS_LOADER for c in study.candidates):
            raise LoaderError("The study compares with your own loader. Pass it again as baseline.")
        source = survey.origin.open() if source is None and survey.origin else source
        opened = open_studied(source, survey)
        transforms: Any = config.with_functions(study.load_settings({}).transforms, functions)
        plans_of(transforms, Image(survey.channels), survey.sizes[0])  # Names any missing function.
        return cls(Sweep(study, opened, transforms, baseline, model))

    def execute(self, on_change: Callable[[str], None]) -> None:
        """Only the first save must succeed, so that a disk that fills up loses no trial."""

        def report(activity: str) -> None:
            try:
                self._save()
            except LoaderError as error:
                self.unsaved = f"{error} The latest trials are only in memory: use Study.save."
            on_change(activity)

        self._save()
        self.sweep.report = report
        self.sweep.run()

    def _save(self) -> None:
        if self.save_to:
            self.sweep.study.save(self.save_to)
        self.unsaved = None

    def to_the_end(self, progress: bool) -> None:
        """Ctrl-C stops the sweep and keeps its trials."""
        study = self.sweep.study
        self.sweep.stop.clear()
        with tqdm(
            desc="Tuning",
            total=planned_trials(study),
            initial=len(study.trials),
            unit="trial",
            disable=not progress,
        ) as bar:

            def show(activity: str) -> None:
                if activity == "finished":
                    bar.total = len(study.trials)
                bar.update(len(study.trials) - bar.n)
                bar.set_postfix_str(activity)

            try:
                self.execute(show)
            except KeyboardInterrupt:
                bar.close()
                print(
                    f"Stopped after {len(study.trials)} trials. The study can be resumed.",
                    file=sys.stderr,
                )
        if self.unsaved:
            warn(self.unsaved)


def move_aside(saved: Path) -> None:
    """Renames any study.json to the first free study-1.json, study-2.json and so on."""
    names = (saved.with_stem(f"{saved.stem}-{n}") for n in itertools.count(1))
    with reporting_os_errors("rename", saved), contextlib.suppress(FileNotFoundError):
        saved.rename(next(name for name in names if not name.exists()))
