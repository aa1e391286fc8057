"""Choose: the verdict, and size against throughput under any goal and on any machine."""

from typing import Any, get_args

from loaders.errors import check_choice
from workbench.api.goal import Goal, to_stored_goal
from workbench.results.study import USUAL_MIN_PSNR_DB, Preference
from workbench.views.chart import RATES
from workbench.views.summary import StudySummary
from workbench.widgets.entries import BYTES, COUNT, Entry, followed_by, size_text, with_unit
from workbench.widgets.panel import Panel, action
from workbench.widgets.state import State

_MEGABYTES = {unit: size / 1e6 for unit, size in BYTES.items()}
_GOAL_ENTRIES = {
    "demand": Entry(
        "Demand",
        unset="none",
        example="1,200 img/s",
        units=followed_by(COUNT, "img/s"),
        text=with_unit("img/s"),
        help="The images per second that your trainer can take.",
        slider=(50, 1e5),
    ),
    "max_bytes": Entry(
        "Size limit",
        unset="none",
        example="150 MB",
        units=BYTES,
        text=size_text,
        help="The most disk that the dataset may take.",
        slider=(1e6, 1e13),
    ),
    "min_psnr_db": Entry(
        "Fidelity floor",
        unset="automatic",
        example="38 dB",
        units=followed_by({"": 1}, "db"),
        text=with_unit("dB"),
        help=f"The least PSNR. Left empty, it aims for {USUAL_MIN_PSNR_DB:g} dB.",
        slider=(20, 50),
    ),
}
_WHAT_IF_ENTRIES = {
    "memory_bytes": Entry(
        "RAM",
        unset="as measured",
        example="64 GB",
        units=BYTES,
        text=size_text,
        help="A dataset that does not fit in memory is read from storage in every epoch.",
        slider=(1e7, 2e12),
    ),
    "storage_mb_per_s": Entry(
        "Storage speed",
        unset="as measured",
        example="250 MB/s",
        units=followed_by(_MEGABYTES | {"": 1}, "/s"),
        text=with_unit("MB/s"),
        help="It matters only if the dataset does not fit in memory.",
        slider=(5, 2e4),
    ),
    "samples": Entry(
        "Images",
        unset="as measured",
        example="1,281,167",
        units=COUNT,
        text=with_unit(""),
        help="For a larger dataset of images like these.",
        slider=(100, 1e9),
        is_whole=True,
    ),
}
_ENTRIES = _GOAL_ENTRIES | _WHAT_IF_ENTRIES


class ChoosePanel(Panel):
    """Its controls set the goal and the machine, and measure nothing. A click picks a point."""

    name = "choose"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._which = "forecast"

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        if view is None or view.chosen is None:
            return {}
        goal = to_stored_goal(self.state.goal)
        floor_db = goal.min_psnr_db if goal.has_own_floor else None
        baseline = view.baseline or view.chosen
        return {
            "goal_entries": _GOAL_ENTRIES,
            "what_if_entries": _WHAT_IF_ENTRIES,
            "set_to": vars(goal) | vars(view.scenario) | {"min_psnr_db": floor_db},
            # Where the slider of an empty box rests, so that moving it starts from there.
            "resting_at": {
                "demand": baseline.images_per_s.value,
                "max_bytes": max(row.dataset_bytes.high for row in view.rows),
                "min_psnr_db": USUAL_MIN_PSNR_DB,
                "memory_bytes": view.study.machine.memory_bytes,
                "storage_mb_per_s": _measured_mb_per_s(view),
                "samples": view.study.survey.samples,
            },
            "which": self._which,
            "preferences": get_args(Preference),
        }

    @action
    def enter(self, name: str, text: str) -> None:
        with self.refusing(name, text):
            self.state.wish(**{name: _ENTRIES[name].read(text)})

    @action
    def slide(self, name: str, text: str) -> None:
        with self.refusing(name, text):
            self.state.wish(**{name: _ENTRIES[name].value_at(float(text))})

    @action
    def prefer(self, text: str) -> None:
        """Asks for another recommendation, which takes the place of any pick."""
        self.state.wish(prefer=Goal(prefer=text).prefer)
        self.state.pick(None)

    @action
    def pick(self, id: int | None) -> None:
        self.state.pick(id)

    @action
    def plot_rate(self, which: str) -> None:
        check_choice("The rate", which, RATES)
        self._which = which


def _measured_mb_per_s(view: StudySummary) -> float:
    samples = view.study.survey.samples
    rates = [
        variant.storage_images_per_s * variant.dataset_bytes.value / samples / 1e6
        for variant in view.study.variants
        if variant.storage_images_per_s and variant.dataset_bytes
    ]
    return max(rates, default=1)
