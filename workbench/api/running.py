"""Running a sweep for a user: progress, saving after each trial, and Ctrl-C."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from loaders import LoaderError, config
from loaders.errors import warn
from loaders.fields import Image
from loaders.introspection import plans_of
from workbench.api.saving import StudyFile, claimed
from workbench.measuring.data.changes import change_at_origin, change_in
from workbench.measuring.data.survey import open_studied
from workbench.measuring.system.machine import this_machine
from workbench.results.study import StudyResult
from workbench.tuning.planning import USERS_LOADER, planned_trials
from workbench.tuning.sweep import Sweep


@dataclass
class Run:
    sweep: Sweep
    save_to: Path | None = None
    unsaved: str | None = None
    """Why the latest save failed, if it did."""
    file: StudyFile | None = None
    """That of the latest `execute`."""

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

        self._check_data_is_the_same()
        with claimed(self.save_to) if self.save_to else contextlib.nullcontext():
            self.file = StudyFile(self.save_to, self.sweep.study) if self.save_to else None
            self._save()
            self.sweep.report = report
            self.sweep.run()

    def _check_data_is_the_same(self) -> None:
        study = self.sweep.study
        if not study.trials and self.sweep.planning_s:  # It has only just been surveyed.
            return
        change = change_in(self.sweep.source, study.survey)
        then, now = study.survey.origin, self.sweep.source.origin
        if not change and then and now and then.path == now.path:
            change = change_at_origin(study.survey)  # The open source may be an old listing.
        study.data_change = change
        if change:
            raise LoaderError(
                f"The study cannot go on, because the data has changed: {change}. Run a new sweep."
            )

    def _save(self) -> None:
        if self.file:
            self.file.save()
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
        if self.file and self.file.earlier:
            print(f"The earlier study is now {self.file.earlier}.", file=sys.stderr)
        if self.unsaved:
            warn(self.unsaved)
