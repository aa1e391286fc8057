"""The sweep that the user is putting together, as keywords of `sweep`."""

import os
from typing import Any, NamedTuple

from loaders import LoaderError
from loaders.settings import KNOBS, LOAD_KNOBS, WRITE_KNOBS
from workbench.api.study import Study
from workbench.results.study import StudyResult
from workbench.tuning.grid import (
    THREAD_KNOBS,
    checked_grid,
    checked_storage,
    distinct,
    given_variants,
    in_effect,
    thread_defaults,
)
from workbench.tuning.planning import DEFAULT_SAMPLE_SIZE

_Write = dict[str, Any]


class Chip(NamedTuple):
    """One value of a knob, which the sweep will try if it `is_on`."""

    value: Any
    is_on: bool


class Form:
    """Keywords of `sweep`, which chips and boxes edit.

    The ways of storing need not be every combination of their values, and in the default grid they
    are not. So a chip edits the list of them, and leaves alone those that it has no bearing on.
    """

    def __init__(self, keywords: dict[str, Any]) -> None:
        self.keywords = keywords
        self.planned: StudyResult | None = None
        """The latest plan. It has the values that the keywords leave to the sweep."""
        self._offered: dict[str, list[Any]] = {name: [] for name in KNOBS}
        """The values that have had a chip. One that is switched off keeps it."""

    def writes(self) -> list[_Write]:
        """The ways of storing that will be tried."""
        if "storage" in self.keywords:
            return list(self.keywords["storage"])
        if not self.has_default_storage or self.planned is None:
            return given_variants(self.keywords)
        return [variant.write for variant in self.planned.variants if variant.write]

    def values(self, name: str) -> list[Any]:
        """The values of a knob that will be tried."""
        if name in WRITE_KNOBS:
            values = [_value_in(write, name) for write in self.writes() if _applies(name, write)]
        elif name in self.keywords:
            values = self.keywords[name]
        else:
            values = _load_values(self.planned, name) if self.planned else []
        return list(dict.fromkeys(values))

    def chips(self, name: str, suggested: list[Any]) -> list[Chip]:
        tried = self.values(name)
        offered = self._offered[name] = list(dict.fromkeys(self._offered[name] + tried))
        values = list(dict.fromkeys(suggested + offered))
        if KNOBS[name].value_type in (int, float):
            values.sort(key=lambda value: (value is None, value))
        return [Chip(value, value in tried) for value in values]

    def add(self, name: str, values: list[Any]) -> None:
        checked = checked_grid({name: values})[name]
        if name in LOAD_KNOBS:
            self.set(name, list(dict.fromkeys(self.values(name) + checked)))
            return
        writes = self.writes()
        alike = [write for write in writes if _applies(name, write)]
        if not alike:  # A quality, say, brings JPEG back.
            mode = {"write_mode": next(iter(WRITE_KNOBS[name].modes))}
            alike = [write | mode for write in writes] or [mode]
        added = [in_effect(write | {name: value}) for value in checked for write in alike]
        self._set_writes(distinct(writes + added))

    def remove(self, name: str, value: Any) -> None:
        if name in LOAD_KNOBS:
            kept = [other for other in self.values(name) if other != value]
            if not kept:
                raise LoaderError("A sweep needs one value here. Add another one first.")
            self.set(name, kept)
            return
        writes = [w for w in self.writes() if not _applies(name, w) or _value_in(w, name) != value]
        if not writes:
            raise LoaderError("A sweep needs one way of storing. Add another value first.")
        self._set_writes(writes)

    def set(self, name: str, value: Any) -> None:
        """Sets a keyword. None leaves it to the sweep. The dict is new, since plans keep theirs."""
        self.keywords = {n: v for n, v in (self.keywords | {name: value}).items() if v is not None}

    def use_default_storage(self) -> None:
        self.keywords = {
            name: value
            for name, value in self.keywords.items()
            if name != "storage" and name not in WRITE_KNOBS
        }

    @property
    def has_default_storage(self) -> bool:
        return self.keywords.keys().isdisjoint({"storage", *WRITE_KNOBS})

    def _set_writes(self, writes: list[_Write]) -> None:
        self.use_default_storage()
        self.set("storage", writes)


def form_for(options: dict[str, Any], study: Study | None, is_of_a_dataloader: bool) -> Form:
    """Makes the form of the keywords that were given. A study in view supplies the others."""
    given = options | checked_grid({name: options[name] for name in options.keys() & KNOBS})
    if "storage" in given:
        given["storage"] = checked_storage(given["storage"])
    if study is None:
        return Form(given)
    earlier = _keywords_of(study.internal_result)
    if not (is_of_a_dataloader or given.keys() & {"transforms", "crop_size"}):
        earlier |= _transforms_of(study)
    if given.keys() & WRITE_KNOBS:
        earlier.pop("storage", None)
    form = Form(earlier | given)
    form.planned = study.internal_result
    return form


def _keywords_of(study: StudyResult) -> dict[str, Any]:
    """The keywords that would run a study again, apart from its goal and its transforms."""
    budget = study.budget
    keywords: dict[str, Any] = {name: _load_values(study, name) for name in LOAD_KNOBS}
    keywords |= {"ranks": study.ranks, "seed": study.seed}
    keywords |= {"rounds": budget.rounds, "window_s": budget.window_s}
    most_workers = max(keywords["num_workers"])
    for name in THREAD_KNOBS:
        loads = _loads_that_use(study, name)
        if all(load.get(name) == thread_defaults(load, most_workers)[name] for load in loads):
            del keywords[name]
    if "device" not in study.candidates[0].load:
        del keywords["device"], keywords["decode"]
    if budget.aim_s is None:  # Only the default grid, with the default budget, has an aim.
        keywords["storage"] = [variant.write for variant in study.variants if variant.write]
        keywords["time_budget_s"] = budget.time_s
    if study.scratch.is_remote or os.path.isdir(study.scratch.path):
        keywords["scratch"] = study.scratch.path
    if len(study.survey.indices) != min(study.survey.samples, DEFAULT_SAMPLE_SIZE):
        keywords["sample_size"] = len(study.survey.indices)
    return {name: value for name, value in keywords.items() if value is not None}


def _transforms_of(study: Study) -> dict[str, Any]:
    result, inputs = study.internal_result, study.internal_inputs
    recipe = result.recipe
    keywords: dict[str, Any] = {}
    if recipe.is_assumed:
        keywords["crop_size"] = recipe.transforms[0]["size"][0]
    else:
        keywords["transforms"] = (
            inputs.transforms if inputs else result.load_settings({}).transforms
        )
    if recipe.val_transforms is not None:
        keywords["val_transforms"] = result.val_transforms()
    return keywords


def _load_values(study: StudyResult, name: str) -> list[Any]:
    loads = _loads_that_use(study, name)
    return list(dict.fromkeys(load.get(name, LOAD_KNOBS[name].default) for load in loads))


def _loads_that_use(study: StudyResult, name: str) -> list[dict[str, Any]]:
    """The loader settings that a study tried, without those on which this knob has no effect."""
    loads = [candidate.load for candidate in study.candidates if not candidate.baseline]
    return [load for load in loads if load["num_workers"] or name not in THREAD_KNOBS]


def _applies(name: str, write: _Write) -> bool:
    return write["write_mode"] in WRITE_KNOBS[name].modes


def _value_in(write: _Write, name: str) -> Any:
    return write.get(name, WRITE_KNOBS[name].default)
