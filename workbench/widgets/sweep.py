"""Sweep: choosing what to try, and running it."""

import time
from typing import Any

from loaders import LoaderError
from loaders.cores import usable_cores
from loaders.settings import KNOBS, WRITE_KNOBS, WRITE_MODES
from loaders.storage import as_location
from workbench.api.goal import override_goal
from workbench.api.saving import STUDY_NAME
from workbench.api.study import Study, SweepProgress
from workbench.api.summaries import has_results
from workbench.api.sweep import sweep
from workbench.results.study import StudyResult
from workbench.tuning.grid import RASTER_MODES, parse_values
from workbench.views import words
from workbench.views.summary import StudySummary
from workbench.widgets.entries import COUNT, Entry, followed_by, with_unit
from workbench.widgets.form import form_for
from workbench.widgets.panel import Message, Panel, action
from workbench.widgets.state import State

_ENTRIES = {
    "crop_size": Entry(
        "Crop size",
        unset="automatic",
        example="224",
        units=followed_by({"": 1}, "px"),
        text=with_unit("px"),
        help="The size of the random crop that the model sees.",
        is_whole=True,
    ),
    "sample_size": Entry(
        "Sample size",
        unset="automatic",
        example="1,000",
        units=COUNT,
        text=with_unit(""),
        help="How many images the trials use.",
        is_whole=True,
    ),
    "time_budget_s": Entry(
        "Time budget",
        unset="automatic",
        example="90 s or 5 min",
        units={"": 1, "s": 1, "min": 60, "h": 3600},
        text=with_unit("s"),
        help="The sweep stops after this time, and can be resumed.",
    ),
}
_SUGGESTED: dict[str, list[Any]] = {
    "write_mode": list(WRITE_MODES),
    "jpeg_quality": [50, 75, 90, 95],
    "max_short_side": [160, 256, 320, 512, None],
    "max_resolution": [None],
}
"""The values that always have a chip. Other numbers have none, and words have their examples."""
_MAX_FAILURES_SHOWN = 3


class SweepPanel(Panel):
    """Plans a sweep from its controls, shows the cost, and runs and resumes it."""

    name = "sweep"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        options = state.wishes.standing(state.options)
        self._step = options.pop("step", None)
        self._form = form_for(options, state.study, state.is_of_a_dataloader)
        self._form.keywords.setdefault("scratch", state.out)
        self._edits = 0

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        state, form = self.state, self._form
        planned = state.plan.current
        if planned:
            form.planned = planned.internal_result
        elif state.has_data and not state.jobs.running:
            self._ask_for_plan()
        if state.sweeping and state.sweeping is not state.study:
            view = state.sweeping.internal_summary(state.goal, state.wishes.scenario())
        is_crop_given = "transforms" in form.keywords or state.is_of_a_dataloader
        set_to = {name: form.keywords.get(name) for name in _ENTRIES}
        if form.planned and form.planned.recipe.is_assumed and not set_to["crop_size"]:
            set_to["crop_size"] = form.planned.recipe.transforms[0]["size"][0]
        return {
            "form": form,
            "chips": {
                name: form.chips(name, _suggested(name, form.planned))
                for name in _offered_knobs(form.planned)
            },
            "entries": {n: e for n, e in _ENTRIES.items() if n != "crop_size" or not is_crop_given},
            "set_to": set_to,
            "plan": planned.plan if planned else None,
            "chart": view.chart(has_early_points=True) if view else None,
            "can_resume": state.study and not state.study.is_finished and not state.data_change,
        }

    @action
    def toggle(self, name: str, value: Any, is_on: bool) -> None:
        with self.refusing(name, ""):
            if is_on:
                self._form.add(name, [value])
            else:
                self._form.remove(name, value)
            self._plan_again()

    @action
    def add(self, name: str, text: str) -> None:
        with self.refusing(name, text):
            if values := parse_values(name, text.lower().replace("px", " ")):
                self._form.add(name, values)
                self._plan_again()

    @action
    def enter(self, name: str, text: str) -> None:
        with self.refusing(name, text):
            self._form.set(name, _ENTRIES[name].read(text))
            self._plan_again()

    @action
    def enter_scratch(self, text: str) -> None:
        with self.refusing("scratch", text):
            self._form.set("scratch", as_location("The folder", text.strip() or self.state.out))
            self._plan_again()

    @action
    def use_default_storage(self) -> None:
        self._form.use_default_storage()
        self._plan_again()

    @action
    def run(self) -> None:
        if self.refusals.keys() & {*_ENTRIES, "scratch"}:
            raise LoaderError("One of the boxes holds a value that was refused. Mend it first.")
        self.refusals.clear()
        self.start("Sweeping", self._run_new)

    @action
    def resume(self) -> None:
        study = self.state.study
        assert study
        self.start("Sweeping", lambda: self._run_trials(study))

    def _plan_again(self) -> None:
        self._edits += 1
        self._ask_for_plan()

    def _ask_for_plan(self) -> None:
        self.state.plan.ask(self._edits, self._plan)

    def _plan(self) -> Study:
        state = self.state
        planned = sweep(state.tuned, **self._form.keywords, step=self._step, start=False)
        if self._step:  # It trains the model, so it runs only once.
            self._step = None
            state.base_goal = override_goal(state.base_goal, demand=planned.goal.demand)
        return planned

    def _run_new(self) -> None:
        state = self.state
        state.reopen()
        study = state.plan.current or self._plan()
        study.goal = state.goal
        self._form.planned = study.internal_result
        state.plan.forget()  # A plan can run only once.
        self._run_trials(study)

    def _run_trials(self, study: Study) -> None:
        """Runs a study. The panels keep any earlier results in view until it has some too."""
        state = self.state
        has_earlier_results = bool(state.study and has_results(state.study.internal_result))
        latest: SweepProgress | None = None

        def on_progress(progress: SweepProgress) -> None:
            nonlocal latest
            if state.jobs.stopping.is_set():  # Stop may have been pressed before the sweep began.
                study.stop()
            is_in_view = state.study is study
            if not is_in_view and (not has_earlier_results or has_results(study.internal_result)):
                state.show(study)
            # Most planned trials are not needed, so time is the better measure of the progress.
            share = (time.monotonic() - start_s) / max(study.plan.expected_s, 1)
            state.jobs.report(min(share, 0.95), f"{progress.activity}; {progress.done} trials done")
            # Trials end in bursts. A call with no new trial comes before anything more is timed.
            if latest is None or latest.done == progress.done:
                state.redraw()
            latest = progress

        assert state.jobs.running
        state.jobs.running.on_stop = study.stop
        state.sweeping = study
        start_s = time.monotonic() - study.internal_result.elapsed_s
        try:
            study.resume(
                state.tuned,
                functions=state.functions,
                baseline=state.options.get("baseline"),
                model=state.options.get("model"),
                save=state.out / STUDY_NAME,
                progress=False,
                on_progress=on_progress,
            )
        finally:
            state.sweeping = None
            if state.study is study:  # By now its folder has been made.
                state.show(study)
        if latest:
            self.message = self._outcome(latest)

    def _outcome(self, last: SweepProgress) -> Message:
        """Says how the sweep ended."""
        if last.save_error:
            return Message(last.save_error, "error")
        if self.state.study is not last.study:
            failures = words.failures(last.study.internal_result)[:_MAX_FAILURES_SHOWN]
            lines = ["No trial gave a result, so the earlier results stay."]
            lines += [f"{what}: {why}" for what, why in failures]
            return Message("\n".join(lines), "error" if failures else "note")
        text = {
            "finished": "The sweep is finished.",
            "unfinished": "Stopped. The finished trials are kept, and Resume goes on from there.",
            "out of time": "The time is up. Resume goes on with a fresh time budget.",
        }[last.study.status]
        if last.earlier_study:
            text += f" The earlier study is now {last.earlier_study}."
        return Message(text)


def _offered_knobs(planned: StudyResult | None) -> list[str]:
    """The knobs that get chips. Of the storage's, a raster has only its mode."""
    is_raster = planned and planned.survey.raster_dtype
    return [n for n in KNOBS if not is_raster or n == "write_mode" or n not in WRITE_KNOBS]


def _suggested(name: str, planned: StudyResult | None) -> list[Any]:
    knob = KNOBS[name]
    if name == "write_mode" and planned and planned.survey.raster_dtype:
        return list(RASTER_MODES)
    if name == "max_short_side" and planned:
        largest_px = max(map(min, planned.survey.sizes))
        return [cap for cap in _SUGGESTED[name] if cap is None or cap < largest_px]
    if name == "num_workers":
        cores = usable_cores()
        return [*(2**power for power in range(cores.bit_length())), cores][-5:]
    if knob.value_type in (bool, str):
        return _SUGGESTED.get(name) or parse_values(name, knob.example)
    return _SUGGESTED.get(name, [])
