"""Panel 2: choosing what to try, and running it."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import ipywidgets as w

from loaders import LoaderError
from loaders.settings import KNOBS
from workbench.api.goal import override_goal
from workbench.api.saving import STUDY_NAME
from workbench.api.study import Study, SweepProgress
from workbench.api.summaries import has_results
from workbench.api.sweep import sweep
from workbench.results.study import USUAL_CROP
from workbench.results.units import bytes_text, count_text, duration_text
from workbench.tuning.grid import checked_grid, parse_values
from workbench.tuning.planning import DEFAULT_SAMPLE_SIZE, DEFAULT_TIME_BUDGET_S
from workbench.views import figures, words
from workbench.widgets.panel import LABEL_WIDTH, Panel, ProgressBar, message_html, row
from workbench.widgets.state import State


class _Box(NamedTuple):
    """A text box for one keyword of `sweep`. A knob's box takes a list, and any other a number."""

    name: str
    label: str
    example: object


def _knob_boxes(section: str) -> list[_Box]:
    return [
        _Box(name, knob.label, knob.example)
        for name, knob in KNOBS.items()
        if knob.section == section
    ]


_VISIBLE_BOXES = [
    _Box("crop_size", "Crop size", USUAL_CROP),
    *_knob_boxes("job"),
    *_knob_boxes("main"),
]
_FOLDED_BOXES = [
    *_knob_boxes("more"),
    _Box("sample_size", "Sample size", DEFAULT_SAMPLE_SIZE),
    _Box("time_budget_s", "Time budget (s)", DEFAULT_TIME_BUDGET_S),
]
_HINT = (
    "List the values to try, with commas. With all storage boxes empty, a grid is chosen "
    "from the data. Otherwise an empty one means jpg, quality 90, or no cap."
)
_REDRAW_EVERY_S = 2.0
_MAX_FAILURES_SHOWN = 3


class SweepPanel(Panel):
    """Plans a sweep from its boxes, shows the cost, and runs, stops and resumes it."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._boxes = {
            box.name: _text_box(
                _as_text(state.options.get(box.name)),
                box.label,
                placeholder=f"auto, or e.g. {box.example}",
            )
            for box in (*_VISIBLE_BOXES, *_FOLDED_BOXES)
        }
        self._scratch = _text_box(str(state.options.get("scratch", state.out)), "Trial files in")
        self._estimate = w.HTML()
        self._plot = w.HTML()
        self._progress = ProgressBar(state)
        self._run = self.button(
            "Run", lambda: self.start(self._run_new), button_style="primary", icon="play"
        )
        self._stop = self.button("Stop", state.request_stop, icon="stop")
        self._resume = self.button("Resume", lambda: self.start(self._run_rest), icon="forward")
        self._planned_for: dict[str, Any] | None = None
        """The keywords that `state.planned` was planned with."""
        self._drawn_s = 0.0

        visible = [self._boxes[box.name] for box in _VISIBLE_BOXES]
        folded = [self._boxes[box.name] for box in _FOLDED_BOXES]
        self.lay_out(
            w.HTML(message_html(_HINT, "quiet")),
            row(*visible),
            w.Accordion([row(*folded, self._scratch)], titles=["More"]),
            self._estimate,
            row(self._run, self._stop, self._resume, self._progress),
            self._plot,
        )
        self.on_edit([*self._boxes.values(), self._scratch], self.plan_in_background)

    def draw(self) -> None:
        state = self.state
        can_start = state.has_data and not state.is_busy
        for control in (*self._boxes.values(), self._scratch, self._run):
            control.disabled = not can_start
        if "transforms" in state.options or state.is_of_a_dataloader:
            self._boxes["crop_size"].disabled = True
        self._stop.disabled = not state.is_busy
        can_resume = state.study and not state.study.is_finished and not state.data_change
        self._resume.disabled = not (can_start and can_resume)
        if not state.has_data:
            self._show_estimate("The images are not on this machine, so no trial can run here.")
        summary = state.summary()
        if summary and summary.chosen:
            figure, _ = summary.plot()
            self._plot.value = f'<div class="lw">{figures.themed_svg(figure)}</div>'
        else:
            self._plot.value = ""

    def _show_estimate(self, text: str) -> None:
        self._estimate.value = message_html(text)

    def _sweep_keywords(self) -> dict[str, Any]:
        """Reads and checks the boxes. They override the keywords that the workbench was given."""
        keywords = self.state.options | {"scratch": self._scratch.value}
        for name, box in self._boxes.items():
            values = parse_values(box.description, box.value) if box.value.strip() else None
            if name in KNOBS or not values:
                keywords[name] = values
            elif len(values) == 1:
                keywords[name] = values[0]
            else:
                raise LoaderError(f"{box.description} takes one number, not {box.value!r}.")
        checked_grid({name: keywords[name] for name in KNOBS})
        return keywords

    def plan_in_background(self, errors_to: Panel | None = None) -> None:
        """Plans a sweep of what the boxes say. An error shows in `errors_to`, or else here."""

        def task() -> None:
            with (errors_to or self).showing_errors():
                self._plan()
            self.state.notify_panels()

        self._show_estimate("")
        self._sweep_keywords()  # A typing error shows at once.
        self._show_estimate("Estimating…")
        self.state.background.submit(task)

    def _plan(self) -> Study:
        """Plans a study, unless the boxes are as they were for the last one, and shows its cost."""
        state = self.state
        keywords = self._sweep_keywords()
        if state.planned is None or keywords != self._planned_for:
            state.planned = None
            try:
                state.planned = sweep(state.tuned, **keywords, start=False)
            finally:
                self._show_estimate("")
            if state.options.pop("step", None):  # It trains the model, so it runs only once.
                keywords.pop("step")
                state.goal = override_goal(state.goal, demand=state.planned.goal.demand)
            self._planned_for = keywords
        plan = state.planned.plan
        self._show_estimate(
            f"Up to {count_text(plan.max_trials, 'trial')} of "
            f"{count_text(plan.configurations, 'configuration')}, on "
            f"{count_text(plan.sample_size, 'image')}: about {duration_text(plan.expected_s)}, "
            f"and {bytes_text(plan.expected_scratch_bytes)} of disk."
        )
        return state.planned

    def _run_new(self) -> None:
        self.state.reopen()
        study = self._plan()
        study.goal = self.state.goal
        self.state.planned = None
        self._run_trials(study)

    def _run_rest(self) -> None:
        assert self.state.study
        self._run_trials(self.state.study)

    def _run_trials(self, study: Study) -> None:
        """Runs a study. The panels keep any earlier results in view until it has some too."""
        state = self.state
        has_earlier_results = bool(state.study and has_results(state.study.internal_result))
        latest: SweepProgress | None = None

        def on_progress(progress: SweepProgress) -> None:
            nonlocal latest
            latest = progress
            if state.is_stop_requested:  # Stop may have been pressed before the sweep began.
                study.stop()
            is_in_view = state.study is study
            if not is_in_view and (not has_earlier_results or has_results(study.internal_result)):
                self._bring_into_view(study)
            self._show_progress(progress)

        state.sweeping = study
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
        if latest:
            self._show_outcome(latest)

    def _bring_into_view(self, study: Study) -> None:
        with self.state.drawing_lock:
            self.state.study = study
            self.state.picked = None
        self.state.notify_panels()

    def _show_progress(self, progress: SweepProgress) -> None:
        self._progress.show(
            progress.done / max(progress.total, 1),
            f"{progress.done} of {progress.total} trials: {progress.activity}",
        )
        # This runs between trials, so drawing disturbs none of them.
        if time.monotonic() - self._drawn_s > _REDRAW_EVERY_S:
            self.state.notify_panels()
            self._drawn_s = time.monotonic()

    def _show_outcome(self, last: SweepProgress) -> None:
        """Says how the sweep ended."""
        moved = f"The earlier study is now {last.earlier_study}." if last.earlier_study else ""
        if last.save_error:
            self.say(last.save_error, "error")
        elif self.state.study is not last.study:
            failures = words.failures(last.study.internal_result)[:_MAX_FAILURES_SHOWN]
            lines = ["No trial gave a result, so the earlier results stay."]
            lines += [f"{what}: {why}" for what, why in failures]
            self.say("\n".join(lines), "error" if failures else "note")
        elif last.study.is_finished:
            self.say(f"The sweep is finished. Go on to Choose. {moved}".strip())
        else:
            self.say(moved)


def _text_box(text: str, label: str, **options: Any) -> w.Text:
    return w.Text(
        text,
        description=label,
        continuous_update=False,
        style=LABEL_WIDTH,
        layout={"width": "390px"},
        **options,
    )


def _as_text(value: Any) -> str:
    """Writes a keyword's value, or its list of values, as a person would type it into a box."""
    if value is None:
        return ""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return ", ".join(map(str, value)) if is_list else str(value)
