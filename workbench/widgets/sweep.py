"""Panel 2: choosing what to try, and running it."""

import time
from collections.abc import Iterable
from typing import Any

import ipywidgets as w

from loaders import LoaderError
from workbench.api.saving import has_results
from workbench.api.study import Study
from workbench.api.sweep import sweep
from workbench.results.units import bytes_text, count_text, duration_text
from workbench.tuning.grid import checked_grid, parse_values
from workbench.tuning.planning import planned_trials
from workbench.views import figures, pages, words
from workbench.widgets.panel import LABEL_WIDTH, Panel, Progress, row
from workbench.widgets.state import State

_MAIN = {
    "write_mode": ("Write modes", "jpg, raw, original"),
    "jpeg_quality": ("JPEG quality", "75, 90"),
    "max_short_side": ("Shorter side cap", "256, 320, none"),
    "num_workers": ("Workers", "2, 4"),
}
_MORE = {
    "max_resolution": ("Longer side cap", "400, 500"),
    "compress_probability": ("Share as JPEG", "0.5, 0.9"),
    "smart_threshold": ("Smart threshold", "200000"),
    "restart_markers": ("Restart markers", "true, false"),
    "jpeg_optimize": ("Optimise JPEGs", "true, false"),
    "read_concurrency": ("Concurrent reads", "8, 32"),
    "batches_ahead": ("Batches ahead", "3, 6"),
    "order": ("Order", "random, sequential"),
    "device": ("Device", "cuda"),
    "decode": ("Decode on", "cpu, gpu"),
}
_JOB = {"crop_size": ("Crop size", "224"), "batch_size": ("Batch size", "64")}
_LIMITS = {"sample_size": ("Sample size", "1000"), "time_budget_s": ("Time budget (s)", "165")}
_SINGLE = ("crop_size", *_LIMITS)
_REDRAW_S = 2.0


class SweepPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._boxes = {
            name: w.Text(
                _as_text(state.options.get(name)),
                description=label,
                placeholder=f"auto, or e.g. {example}",
                continuous_update=False,
                style=LABEL_WIDTH,
                layout={"width": "390px"},
            )
            for name, (label, example) in (_JOB | _MAIN | _MORE | _LIMITS).items()
        }
        scratch = str(state.options.get("scratch", state.out))
        self._scratch = w.Text(
            scratch,
            description="Trial files in",
            continuous_update=False,
            style=LABEL_WIDTH,
            layout={"width": "390px"},
        )
        self._estimate, self._plot, self._progress = w.HTML(), w.HTML(), Progress(state)
        self._run = self.button(
            "Run", lambda: self.start(self._run_new), button_style="primary", icon="play"
        )
        self._stop = self.button("Stop", state.stop.set, icon="stop")
        self._resume = self.button("Resume", lambda: self.start(self._run_rest), icon="forward")
        self._planned_for: dict[str, Any] | None = None
        self._drawn_s = 0.0

        def boxes(names: Any) -> list[w.Widget]:
            return [self._boxes[name] for name in names]

        more = w.Accordion([row(*boxes(_MORE | _LIMITS), self._scratch)], titles=["More"])
        hint = pages.part("message")(
            "List the values to try, with commas. With all storage boxes empty, a grid is chosen "
            "from the data. Otherwise an empty one means jpg, quality 90, or no cap.",
            "quiet",
        )
        self.lay_out(
            w.HTML(hint),
            row(*boxes(_JOB | _MAIN)),
            more,
            self._estimate,
            row(self._run, self._stop, self._resume, self._progress),
            self._plot,
        )
        self.follow([*self._boxes.values(), self._scratch], self.plan_soon)

    def draw(self) -> None:
        state, view = self.state, self.state.view()
        is_idle = state.has_data and not state.is_measuring
        for control in (*self._boxes.values(), self._scratch, self._run):
            control.disabled = not is_idle
        self._boxes["crop_size"].disabled |= "transforms" in state.options
        self._stop.disabled = not state.is_measuring
        can_resume = state.study and not state.study.is_finished and not state.data_change
        self._resume.disabled = not (is_idle and can_resume)
        if not state.has_data:
            self._tell("The images are not on this machine, so no trial can run here.")
        if view and view.chosen:
            self._plot.value = f'<div class="lw">{figures.themed_svg(view.plot()[0])}</div>'
        else:
            self._plot.value = ""

    def _tell(self, text: str) -> None:
        self._estimate.value = pages.part("message")(text, "note")

    def _options(self) -> dict[str, Any]:
        options = self.state.options | {"scratch": self._scratch.value}
        for name, box in self._boxes.items():
            values = parse_values(box.description, box.value) if box.value.strip() else None
            if name in _SINGLE and values and len(values) > 1:
                raise LoaderError(f"{box.description} takes one number, not {box.value!r}.")
            options[name] = values[0] if values and name in _SINGLE else values
        checked_grid({name: options[name] for name in self._boxes if name not in _SINGLE})
        return options

    def plan_soon(self, errors_to: Panel | None = None) -> None:
        def task() -> None:
            with self.showing_errors(), (errors_to or self).showing_errors():
                self._plan()
            self.state.changed()

        self._tell("")
        self._options()  # A typing error shows at once.
        self._tell("Estimating…")
        self.state.in_background(task)

    def _plan(self) -> Study:
        state, options = self.state, self._options()
        if state.planned is None or options != self._planned_for:
            state.planned = None
            try:
                state.planned = sweep(state.source, **options, start=False)
            finally:
                self._tell("")
            self._planned_for = options
        result = state.planned._result
        self._tell(
            f"Up to {count_text(planned_trials(result), 'trial')} of "
            f"{count_text(len(result.candidates), 'configuration')}, on "
            f"{count_text(len(result.survey.indices), 'image')}: about "
            f"{duration_text(result.expected_s)}, "
            f"and {bytes_text(result.expected_scratch_bytes)} of disk."
        )
        return state.planned

    def _run_new(self) -> None:
        self.state.reopen()
        study = self._plan()
        study._result.goal, self.state.planned = self.state.goal, None
        self._execute(study)

    def _run_rest(self) -> None:
        assert self.state.study
        self._execute(self.state.study)

    def _execute(self, study: Study) -> None:
        """The panels go on showing any earlier results until this study has some of its own."""
        state, result = self.state, study._result

        def show(activity: str) -> None:
            if state.study is not study and (not has_earlier_results or has_results(result)):
                with state.lock:
                    state.study, state.picked = study, None
                state.changed()
            total = len(result.trials) if study.is_finished else planned_trials(result)
            self._progress.show(
                len(result.trials) / max(total, 1),
                f"{len(result.trials)} of {total} trials: {activity}",
            )
            # Between trials, so that none is disturbed.
            if time.monotonic() - self._drawn_s > _REDRAW_S:
                state.changed()
                self._drawn_s = time.monotonic()

        has_earlier_results = bool(state.study and has_results(state.study._result))
        run = study._runner(
            state.source, state.functions, state.options.get("baseline"), state.options.get("model")
        )
        run.save_to, run.sweep.stop = state.out / "study.json", state.stop
        run.execute(show)
        earlier = run.file and run.file.earlier
        kept = f" The earlier study is now {earlier}." if earlier else ""
        if run.unsaved:
            self.say(run.unsaved, "error")
        elif state.study is not study:
            failures = [f"{what}: {why}" for what, why in words.failures(result)[:3]]
            lines = ["No trial gave a result, so the earlier results stay.", *failures]
            self.say("\n".join(lines), "error" if failures else "note")
        elif study.is_finished:
            self.say(f"The sweep is finished. Go on to Choose.{kept}")
        else:
            self.say(kept.strip())


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return ", ".join(map(str, value)) if is_list else str(value)
