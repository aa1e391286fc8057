"""Stalls: decoding against reading, for the present choice or the user's DataLoader."""

from typing import Any, NamedTuple

from workbench.api.profile import ProfileOptions, run_profile
from workbench.api.recommendation import Recommendation
from workbench.results.profile import ProfileResult
from workbench.views import words
from workbench.views.summary import StudySummary
from workbench.widgets.entries import Entry, with_unit
from workbench.widgets.panel import Panel, action
from workbench.widgets.state import State

_STEP = Entry(
    "Step time",
    unset="no trainer",
    example="40 ms",
    units={"": 1, "ms": 1, "s": 1e3},
    text=with_unit("ms"),
    help="The time that your training step takes for one batch.",
    slider=(1, 2000),
)
_RESTING_STEP_MS = 20
_PROFILE_S = 5.0


class _Subject(NamedTuple):
    """What a profile is of. It is shown only while all of this is as it was."""

    label: str
    batch_size: int
    study_created: str | None = None


class StallsPanel(Panel):
    """Shows where the choice spent its time in the sweep. Profiles it, or the user's DataLoader."""

    name = "stalls"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._typed_step_ms: float | None = None
        self._follows_demand = True
        self._prefers_dataloader = False
        self._profiles: dict[bool, tuple[_Subject, float | None, ProfileResult]] = {}
        """The latest profile, with its subject and its step, by whether it is of the DataLoader."""

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        subject = self._subject(view)
        if subject is None:
            return {"subject": None}
        step_ms = self._step_ms(subject)
        is_of_dataloader = self._is_of_dataloader(view)
        *profiled, profile = self._profiles.get(is_of_dataloader, [None])
        is_current = profiled == [subject, step_ms]
        return {
            "subject": subject,
            "is_of_dataloader": is_of_dataloader,
            "step": _STEP,
            "step_ms": step_ms,
            "resting_step_ms": _RESTING_STEP_MS,
            "demand": step_ms and 1e3 * subject.batch_size / step_ms,
            "follows_demand": self._follows_demand,
            "profile": profile if is_current else None,
            "is_profile_outdated": profile and not is_current,
        }

    @action
    def show_dataloader(self, is_on: bool) -> None:
        self._prefers_dataloader = is_on

    @action
    def enter(self, name: str, text: str) -> None:
        with self.refusing(name, text):
            self._typed_step_ms = _STEP.read(text)
            self._follows_demand = False

    @action
    def slide(self, name: str, text: str) -> None:
        self.enter(name, str(_STEP.value_at(float(text))))

    @action
    def make_demand(self, demand: float | None) -> None:
        """Makes the step's rate the demand that Choose recommends for."""
        self.state.wish(demand=demand)
        self._follows_demand = True

    @action
    def profile(self, cache: str) -> None:
        state = self.state
        view = state.summary()
        subject, is_of_dataloader = self._subject(view), self._is_of_dataloader(view)
        assert subject
        step_ms = self._step_ms(subject)
        options = ProfileOptions(step_ms=step_ms, cache=cache, seconds=_PROFILE_S, flame_graph=True)
        stop = state.jobs.stopping

        def measure() -> None:
            source = state.source  # Opening it finds the functions of a DataLoader.
            if is_of_dataloader:
                assert state.dataloader
                loader = state.dataloader.loader
                profile = run_profile(loader, options, is_tuned=view is not None, stop=stop)
            else:
                assert view
                profile = Recommendation(view).internal_profile(
                    source, state.functions, options, stop
                )
            self._profiles[is_of_dataloader] = subject, step_ms, profile.internal_result

        self._profiles.pop(is_of_dataloader, None)
        self.start(f"Profiling, {cache}", measure)

    def _is_of_dataloader(self, view: StudySummary | None) -> bool:
        has_choice = view and view.chosen
        return bool(self.state.dataloader) and (self._prefers_dataloader or not has_choice)

    def _subject(self, view: StudySummary | None) -> _Subject | None:
        if self.state.dataloader and self._is_of_dataloader(view):
            return _Subject("your DataLoader", self.state.dataloader.batch_size)
        if view is None or view.chosen is None:
            return None
        label = words.row_label(view.study, view.chosen)
        return _Subject(label, view.chosen.batch_size, view.study.created)

    def _step_ms(self, subject: _Subject) -> float | None:
        if not self._follows_demand:
            return self._typed_step_ms
        demand = self.state.goal.demand
        # Rounded, so that a step that was made the demand comes back as it was typed.
        return demand and float(f"{1e3 * subject.batch_size / demand:.12g}")
