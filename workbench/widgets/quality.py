"""Quality: two ways of storing in one picture, as the model sees them, worst images first."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from loaders.settings import JPEG_SUBSAMPLINGS, WRITE_KNOBS, WriteSettings
from workbench.api.accuracy import shortlist
from workbench.measuring.data.survey import open_studied
from workbench.measuring.quality.comparing import (
    DIFFERENCE_GAIN,
    Comparer,
    Pair,
    Ranked,
    kept_pairs,
)
from workbench.results.study import StudyResult
from workbench.views import words
from workbench.views.summary import StudySummary
from workbench.widgets.entries import Entry, followed_by, with_unit
from workbench.widgets.jobs import Latest
from workbench.widgets.panel import Panel, action
from workbench.widgets.state import State

Side = Literal["left", "right"]
_Write = dict[str, Any] | None
_Writes = dict[Side, _Write]
_CHOICE = "choice"
_CUSTOM = "custom"
_SOURCE = "0"
_CAP = Entry(
    "Shorter side",
    unset="full size",
    example="256 px",
    units=followed_by({"": 1}, "px"),
    text=with_unit("px"),
    slider=(16, 2048),
    is_whole=True,
)
_STRIP_IMAGES = 10


@dataclass
class _Setting:
    """What one side of the picture shows."""

    option: str
    """The present choice, `custom`, or the number of one of the study's variants."""
    custom: WriteSettings

    def write(self, study: StudyResult, chosen: _Write) -> _Write:
        if self.option == _CUSTOM:
            return self.custom.in_effect()
        return chosen if self.option == _CHOICE else study.variants[int(self.option)].write


class QualityPanel(Panel):
    """The right side follows the choice until it is set to another way of storing."""

    name = "quality"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._study: StudyResult | None = None
        self._sides: dict[Side, _Setting] = {}
        self._ranking: Latest[list[Ranked]] = Latest(state.jobs)
        self._pair: Latest[tuple[Pair, _Writes]] = Latest(state.jobs)
        self._index: int | None = None
        """The image in view. None stands for the worst."""
        self._chosen_write: _Write = None
        self._shows_difference = False

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        study = self._follow(view)
        if study is None:
            return {"study": None}
        writes = self._writes()
        ranking, error = self._ranking.current or [], self._pair.error or self._ranking.error
        pair, pair_writes = (not error and self._pair.value) or (None, writes)
        if not self.state.has_data:
            pairs = kept_pairs(study, writes["right"])
            ranking = [ranked for ranked, _ in pairs]
            pair = pairs[min(self._index or 0, len(pairs) - 1)][1] if pairs else None
        indices = [ranked.index for ranked in ranking]
        rank = indices.index(pair.index) if pair and pair.index in indices else None
        first = (rank or 0) // _STRIP_IMAGES * _STRIP_IMAGES
        rows = [row for row in view.leaders if row.write == writes["right"]] if view else []
        return {
            "study": study,
            "sides": self._sides,
            "writes": writes,
            "options": self._options(study, view),
            "cap": _CAP,
            "subsamplings": JPEG_SUBSAMPLINGS,
            "pair": pair,
            "pair_writes": pair_writes,
            "is_pending": self._pair.is_pending,
            "error": error,
            "ranking": ranking,
            "rank": rank,
            "strip": ranking[first : first + _STRIP_IMAGES],
            "shows_difference": self._shows_difference,
            "difference_gain": DIFFERENCE_GAIN,
            "previewed_row": rows[0] if rows else None,
        }

    def prepare(self, view: StudySummary | None) -> None:
        study = self._follow(view)
        if study is None or not self.state.has_data:
            return
        writes = self._writes()

        def comparer() -> Comparer:
            source = open_studied(self.state.source, study.survey)
            return Comparer(study, source, writes["left"], writes["right"])

        sides = study.created, writes
        ranking = self._ranking.current if self._ranking.was_asked(sides) else None
        index = self._index
        if index is None:
            index = ranking[0].index if ranking else study.survey.good_indices[0]
        self._pair.ask((sides, index), lambda: (comparer().pair(index), writes))
        self._ranking.ask(sides, lambda: comparer().rank(lambda: self._ranking.check_wanted(sides)))

    @action
    def set_side(self, side: Side, text: str) -> None:
        setting = self._sides[side]
        if text == _CUSTOM:  # It starts from what that side showed.
            write = self._writes()[side] or {}
            is_jpeg = write.get("write_mode") == "jpg"
            setting.custom = WriteSettings(**write) if is_jpeg else WriteSettings()
        setting.option = text
        self._index = None

    @action
    def customise(self, side: Side, name: str, text: str) -> None:
        with self.refusing(f"{side} {name}", text):
            knob = WRITE_KNOBS[name]
            value: Any = _CAP.read(text) if name == "max_short_side" else knob.value_type(text)
            self._sides[side].custom = replace(self._sides[side].custom, **{name: value})
            # The image stays, so that the change can be seen in it.
            self._index = self._pair.value[0].index if self._pair.value else None

    @action
    def slide_cap(self, side: Side, name: str, text: str) -> None:
        self.customise(side, name, str(_CAP.value_at(float(text))))

    @action
    def show_image(self, index: int) -> None:
        self._index = index

    @action
    def show_difference(self, is_on: bool) -> None:
        self._shows_difference = is_on

    @action
    def choose(self, id: int) -> None:
        self.state.pick(id)
        self._sides["right"].option = _CHOICE

    @action
    def check_accuracy(self) -> None:
        state = self.state
        study = state.study
        assert study
        storage = shortlist(state.recommendation().internal_summary)

        def check() -> None:
            progress = state.jobs.counter("images")
            model = state.options.get("model")
            study.check_accuracy(model, storage=storage, source=state.source, progress=progress)

        self.start("Checking accuracy", check)

    def _follow(self, view: StudySummary | None) -> StudyResult | None:
        """Gives the study to show. When it or the choice has changed, the picture follows."""
        study = self.state.described
        chosen = view.chosen if view else None
        chosen_write = chosen.write if chosen else None
        is_other_study = study and (not self._study or study.variants != self._study.variants)
        if study and (is_other_study or chosen_write != self._chosen_write):
            left = _Setting(_SOURCE, WriteSettings()) if is_other_study else self._sides["left"]
            right = _Setting(_CHOICE if chosen else "1", WriteSettings())
            self._sides = {"left": left, "right": right}
            self._index = None
        self._study, self._chosen_write = study, chosen_write
        return study

    def _writes(self) -> _Writes:
        assert self._study
        return {
            side: setting.write(self._study, self._chosen_write)
            for side, setting in self._sides.items()
        }

    def _options(self, study: StudyResult, view: StudySummary | None) -> dict[str, str]:
        options = {}
        if view and view.chosen:
            options[_CHOICE] = f"Your choice: {words.storage_name(view.chosen.write)}"
        options |= {str(n): words.storage_title(v.write) for n, v in enumerate(study.variants)}
        options[_SOURCE] = "Your images as they are"
        can_be_jpeg = self.state.has_data and not study.survey.raster_dtype
        return options | ({_CUSTOM: "Other JPEG settings…"} if can_be_jpeg else {})
