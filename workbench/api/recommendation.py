"""One configuration of a study, and the files and code that put it to use."""

import math
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from loaders import LoaderError, WriteSummary, write
from loaders.config import with_functions
from loaders.errors import warn
from loaders.introspection import trial_loader
from loaders.sources import Subset, open_reader, open_source
from loaders.storage import PathLike, as_path
from workbench.api.job import data_in
from workbench.api.profile import Profile, ProfileOptions, run_profile
from workbench.api.saving import write_config
from workbench.api.summaries import study_html, summarise, write_report
from workbench.measuring.data.changes import change_in
from workbench.measuring.data.survey import open_studied
from workbench.measuring.trials.process import StoppedError
from workbench.measuring.trials.scratch import scratch_folder, scratch_of
from workbench.results.units import printable
from workbench.views import words
from workbench.views.ladder import Rung
from workbench.views.summary import StudySummary

_MIN_WARM_EPOCH_SAMPLES = 20_000
"""A warm profile repeats the sample up to this length, so that starting epochs does not count."""


class Recommendation:
    """One configuration of a study, with the reason for it."""

    def __init__(self, summary: StudySummary) -> None:
        if summary.choice is None:
            sentences = ["No trial has succeeded, so there is nothing to choose."]
            raise LoaderError(" ".join([*sentences, *summary.warnings()]))
        self._summary = summary
        row = summary.choice.row
        self.id = row.id
        """Its row in `Study.to_frame()`."""
        self.write: dict[str, Any] | None = row.write and dict(row.write)
        """Keywords for `loaders.write`, or None if the data is best left as it is."""
        self.load: dict[str, Any] = dict(row.load)
        """Keywords for `loaders.Loader`."""
        self.reason = summary.choice.reason
        self.qualifies = summary.choice.qualifies
        self.images_per_s = row.images_per_s.value
        self.dataset_bytes = row.dataset_bytes.value
        self.psnr_db = row.psnr_db

    @property
    def ladder(self) -> list[Rung]:
        """The cures for your DataLoader, from the least effort to the most.

        It is empty unless the sweep was given a DataLoader, as its source or as its baseline.
        """
        return list(self._summary.rungs)

    @property
    def alternatives(self) -> dict[str, "Recommendation"]:
        """What prefer="fastest", "smallest" and "lossless" give, for those that have a choice."""
        summary = self._summary
        found = {}
        for prefer in summary.alternatives:
            goal = summary.goal.model_copy(update={"prefer": prefer})
            other = summarise(
                summary.study, summary.rows, goal=goal, scenario=summary.scenario, picked=None
            )
            found[str(prefer)] = Recommendation(other)
        return found

    @property
    def internal_summary(self) -> StudySummary:
        """The study under this goal and choice, for the workbench's own modules. Not public."""
        return self._summary

    def export(self, path: PathLike) -> Path:
        """Writes loader.toml. If you have edited the one that is there, it is renamed and kept."""
        file = as_path("The config", path)
        kept = write_config(file, self._summary.loader_toml)
        if kept:
            warn(f"{file} may hold edits of yours, so it is kept as {kept}.")
        if self._summary.study.recipe.random_val_steps:
            warn(words.random_validation_warning(self._summary.study))
        return file

    def snippet(self, config: PathLike = "loader.toml", *, convert: bool = True) -> str:
        """Gives Python code that loads the data with the exported config.

        It first converts each split that is not beside the config yet, unless `convert` is False.
        """
        return self._summary.snippet(str(config), convert)

    def ffcv_snippet(self) -> str:
        """Gives Python code that uses these settings with FFCV itself, as far as it has them."""
        return self._summary.ffcv_snippet()

    def report(self, path: PathLike, *, private: bool = False) -> Path:
        """Writes the study's report, with this as its verdict. See `Study.report`."""
        return write_report(self._summary, path, private)

    def convert(self, source: Any, path: PathLike, **options: Any) -> WriteSummary:
        """Calls `loaders.write` with these settings. `options` are further keywords for it."""
        if self.write is None:
            raise LoaderError(
                "This recommendation is to load the data as it is, so there is nothing to convert."
            )
        return write(data_in(source), path, **self.write | options)

    def profile(
        self, source: Any, *, functions: Sequence[Callable[..., Any]] = (), **options: Any
    ) -> Profile:
        """Profiles this configuration on the study's sample, with a trainer of the goal's demand.

        `functions` are the Python functions among the transforms, and `options` are keywords of
        `workbench.profile`.
        """
        demand = self._summary.goal.demand
        if demand and "step" not in options:
            options.setdefault("step_ms", 1e3 * self.load["batch_size"] / demand)
        return self.internal_profile(source, functions, ProfileOptions(**options))

    def internal_profile(
        self,
        source: Any,
        functions: Sequence[Callable[..., Any]],
        options: ProfileOptions,
        stop: threading.Event | None = None,
    ) -> Profile:
        """Is `profile`, but raises a StoppedError once `stop` is set. Not public."""

        def check_stop(*_: int) -> None:
            if stop and stop.is_set():
                raise StoppedError

        study = self._summary.study
        opened = open_studied(data_in(source), study.survey)
        change = change_in(opened, study.survey)
        if change:
            warn(f"This is not the data that the study was made of: {change}.")
        settings = study.load_settings(self.load)
        indices = study.survey.good_indices
        is_cold = options.cache == "cold"
        repeats = 1 if is_cold else math.ceil(_MIN_WARM_EPOCH_SAMPLES / len(indices))
        with scratch_folder(scratch_of(study)) as folder:
            if self.write:
                self.convert(opened, folder / "sample", indices=indices, progress=check_stop)
                opened = open_source(folder / "sample")
                indices = list(range(len(indices)))
            sample = Subset(open_reader(opened), np.tile(indices, repeats))
            transforms = with_functions(settings.transforms, functions)
            loader = trial_loader(sample, settings, transforms=transforms)
            return run_profile(loader, options, is_tuned=True, stop=stop)

    def __repr__(self) -> str:
        return printable(self._summary.as_text())

    def _repr_html_(self) -> str:
        return study_html(self._summary, is_fragment=True)
