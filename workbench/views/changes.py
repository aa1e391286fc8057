"""What a choice changes against the present loader: speed, epoch, disk and fidelity."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from workbench.results.study import USERS_LOADER, Goal, StudyResult
from workbench.results.units import (
    bytes_text,
    duration_text,
    psnr_text,
    rate_text,
    ratio_text,
)
from workbench.tuning.forecast import Row
from workbench.views import words
from workbench.views.chart import grade_of

Tone = Literal["better", "worse", "same"]
_SAME_RATIO = 1.03
_GRADE_FINDINGS: dict[str, tuple[str, Tone]] = {
    "lossless": ("no change", "same"),
    "high": ("slight loss", "same"),
    "fair": ("some loss", "worse"),
    "low": ("much loss", "worse"),
    "unknown": ("", "same"),
}


class Change(NamedTuple):
    """One figure of a choice, with how it differs from today's."""

    title: str
    value: str
    difference: str = ""
    tone: Tone = "same"
    today: str = ""


def changes(
    study: StudyResult, row: Row, baseline: Row | None, goal: Goal, epoch_s: Callable[[Row], float]
) -> list[Change]:
    """Compares a row with the baseline and with the source, as far as the study has them."""
    return [
        _speed(row, baseline),
        _epoch(row, baseline, goal, epoch_s),
        _disk(row),
        _fidelity(study, row),
    ]


def _tone(gain: float) -> Tone:
    if gain > _SAME_RATIO:
        return "better"
    return "worse" if gain < 1 / _SAME_RATIO else "same"


def _whose(baseline: Row) -> str:
    return "today" if baseline.baseline == USERS_LOADER else f"with {baseline.baseline}"


def _speed(row: Row, baseline: Row | None) -> Change:
    rate = row.images_per_s.value
    if baseline is None:
        return Change("Speed", rate_text(rate))
    gain = rate / baseline.images_per_s.value
    today = f"{rate_text(baseline.images_per_s.value)} {_whose(baseline)}"
    return Change("Speed", rate_text(rate), times_text(gain), _tone(gain), today)


def _epoch(row: Row, baseline: Row | None, goal: Goal, epoch_s: Callable[[Row], float]) -> Change:
    title = "Epoch" if goal.demand else "Epoch, loading alone"
    seconds = epoch_s(row)
    if baseline is None:
        return Change(title, duration_text(seconds))
    today_s = epoch_s(baseline)
    tone = _tone(today_s / seconds)
    gap = duration_text(abs(today_s - seconds))
    difference = {"better": f"{gap} less", "worse": f"{gap} more", "same": "no change"}[tone]
    today = f"{duration_text(today_s)} {_whose(baseline)}"
    return Change(title, duration_text(seconds), difference, tone, today)


def _disk(row: Row) -> Change:
    size = bytes_text(row.dataset_bytes.value)
    if row.write is None:
        return Change("Disk", size, "no change", today="Nothing to convert")
    converting = f"{duration_text(row.conversion_s)} to convert"
    if not row.size_ratio:
        return Change("Disk", size, today=converting)
    today = f"{bytes_text(row.dataset_bytes.value / row.size_ratio)} today; {converting}"
    return Change("Disk", size, size_change_text(row.size_ratio), _tone(1 / row.size_ratio), today)


def _fidelity(study: StudyResult, row: Row) -> Change:
    finding, tone = _GRADE_FINDINGS[grade_of(row.psnr_db)]
    if row.psnr_db == math.inf:
        note = "The very same pixels"
    elif row.accuracy:
        note = f"Accuracy check: {row.accuracy.verdict}"
        tone = "worse" if row.accuracy.verdict == "flagged" else tone
    else:
        note = "On a stand-in crop" if study.recipe.python_size else "Higher dB is closer to today"
    return Change("Fidelity", words.capitalised(psnr_text(row.psnr_db)), finding, tone, note)


def times_text(ratio: float) -> str:
    return f"{ratio_text(ratio)}\N{MULTIPLICATION SIGN}"


def size_change_text(ratio: float) -> str:
    """Words one size over another, such as "28% less"."""
    if _tone(ratio) == "same":
        return "no change"
    if ratio >= 2:
        return times_text(ratio)
    return f"{min(abs(ratio - 1), 0.99):.0%} {'more' if ratio > 1 else 'less'}"
