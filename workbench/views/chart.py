"""Size against throughput as plain data. matplotlib and the browser both draw from it."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.results.study import (
    DEFAULT_MIN_PSNR_DB,
    USUAL_MIN_PSNR_DB,
    Goal,
    StudyResult,
    psnr_db,
)
from workbench.results.units import bytes_text, count_text, number_text, psnr_text, rate_text
from workbench.tuning import choice, comparing
from workbench.tuning.forecast import Band, Row
from workbench.views import words
from workbench.views.words.settings import mode_of

Grade = Literal["lossless", "high", "fair", "low", "unknown"]
GRADE_NAMES: dict[Grade, str] = {
    "lossless": "lossless",
    "high": f"{USUAL_MIN_PSNR_DB:g} dB or more",
    "fair": f"{DEFAULT_MIN_PSNR_DB:g} to {USUAL_MIN_PSNR_DB:g} dB",
    "low": f"under {DEFAULT_MIN_PSNR_DB:g} dB",
    "unknown": "fidelity unknown",
}
RATES = {
    "forecast": "Throughput, forecast (img/s)",
    "warm": "Throughput, measured warm (img/s)",
    "cold": "Throughput, measured cold (img/s)",
}
_SIZE_MARGIN = 1.5
_RATE_MARGIN = 1.12
_MAX_INTERVAL_OVER_RATE = 1.3
"""A wider interval runs off the top of the plot, so that it does not squash the points."""


@dataclass(frozen=True)
class Point:
    """One configuration. `id` is its row's."""

    id: int
    size_bytes: Band
    images_per_s: Band
    mode: str
    grade: Grade
    title: str
    figures: list[str]
    label: str = ""
    """Only the fastest point of each way of storing has one."""
    is_allowed: bool = True
    is_early: bool = False
    """Whether its trial is still under way."""


@dataclass(frozen=True)
class Guide:
    """A line across the plot, at a rate or at a size."""

    value: float
    label: str
    is_limit: bool
    """Whether the user set it."""


class LegendEntry(NamedTuple):
    key: str
    name: str
    meaning: str = ""


@dataclass(frozen=True)
class Chart:
    """All that the plot shows. The points are in the order in which they deserve a label."""

    rate_title: str
    points: list[Point]
    front: list[int]
    chosen: int | None
    rate_guides: list[Guide]
    size_guides: list[Guide]
    size_range: tuple[float, float]
    top_rate: float
    modes: list[LegendEntry]
    grades: list[LegendEntry]


def grade_of(db: float) -> Grade:
    """Puts a PSNR into one of the bands that have a colour each."""
    if math.isnan(db):
        return "unknown"
    if db >= USUAL_MIN_PSNR_DB:
        return "lossless" if db == math.inf else "high"
    return "fair" if db >= DEFAULT_MIN_PSNR_DB else "low"


def chart_of(
    study: StudyResult,
    rows: list[Row],
    *,
    goal: Goal,
    chosen: Row | None,
    cache_bytes: float,
    which: str,
    has_early_points: bool = False,
) -> Chart:
    """Sets each row's size against one of its RATES. A row without that rate is left out."""
    shown = [row._replace(images_per_s=rate) for row in rows if (rate := _rate_of(row, which))]
    ours = [row for row in shown if not row.baseline]
    allowed = choice.within_limits(ours, goal)
    front = [row.id for row in comparing.pareto_front(allowed)]
    best = {row.variant: row.id for row in comparing.best_of_each_variant(ours)}
    if chosen:
        best[chosen.variant] = chosen.id
    ours.sort(key=lambda row: (not chosen or row.id != chosen.id, row.id not in front))
    allowed_ids = {row.id for row in allowed}
    points = [
        _point(study, row, which, row.id == best[row.variant], row.id in allowed_ids)
        for row in ours
    ]
    if has_early_points:
        points += _early_points(study, measured={row.id for row in rows})

    rate_guides = _rate_guides(goal, comparing.present_baseline(shown))
    sizes = [point.size_bytes.value for point in points] or [_source_bytes(study)]
    low, high = min(sizes) / _SIZE_MARGIN, max(sizes) * _SIZE_MARGIN
    rates = [point.images_per_s for point in points]
    tops = [min(rate.high, _MAX_INTERVAL_OVER_RATE * rate.value) for rate in rates]
    return Chart(
        rate_title=RATES[which],
        points=points,
        front=front,
        chosen=chosen.id if chosen else None,
        rate_guides=rate_guides,
        size_guides=[g for g in _size_guides(goal, cache_bytes) if low < g.value < high],
        size_range=(low, high),
        top_rate=_RATE_MARGIN * max([1, *tops, *(guide.value for guide in rate_guides)]),
        modes=[
            LegendEntry(mode, words.value_text("write_mode", mode), meaning)
            for mode, meaning in words.MODE_MEANINGS.items()
            if any(point.mode == mode for point in points)
        ],
        grades=[
            LegendEntry(grade, name)
            for grade, name in GRADE_NAMES.items()
            if any(point.grade == grade for point in points)
        ],
    )


def _rate_of(row: Row, which: str) -> Band | None:
    rate = {"forecast": row.images_per_s, "warm": row.warm, "cold": row.cold}[which]
    return Band(rate.value, rate.low, rate.high) if rate else None


def _source_bytes(study: StudyResult) -> float:
    mean_bytes = study.survey.mean_source_bytes
    return study.survey.samples * (mean_bytes.value if mean_bytes else study.recipe.output_bytes)


def _point(study: StudyResult, row: Row, which: str, is_labelled: bool, is_allowed: bool) -> Point:
    rate = row.images_per_s
    interval = f"{number_text(rate.low)} to {number_text(rate.high)}"
    return Point(
        id=row.id,
        size_bytes=row.dataset_bytes,
        images_per_s=rate,
        mode=mode_of(row.write),
        grade=grade_of(row.psnr_db),
        title=words.capitalised(words.row_label(study, row)),
        figures=[
            f"{rate_text(rate.value)}, {which} ({interval})",
            f"{bytes_text(row.dataset_bytes.value)} on disk, {psnr_text(row.psnr_db)}",
            *([] if is_allowed else ["Outside your limits"]),
        ],
        label=words.storage_label(row.write) if is_labelled else "",
        is_allowed=is_allowed,
    )


def _early_points(study: StudyResult, measured: set[int]) -> list[Point]:
    """Makes a point for each candidate whose first trial is under way, from its passes so far."""
    points = []
    for number, rate in study.early_images_per_s.items():
        candidate = study.candidates[number]
        variant = study.variants[candidate.variant]
        if number in measured or candidate.baseline or not variant.dataset_bytes:
            continue
        size = variant.dataset_bytes
        db = psnr_db(variant.fidelity.mean_squared_error) if variant.fidelity else math.nan
        workers = count_text(candidate.num_workers, "worker")
        points.append(
            Point(
                id=number,
                size_bytes=Band(size.value, size.low, size.high),
                images_per_s=Band(rate, rate, rate),
                mode=mode_of(variant.write),
                grade=grade_of(db),
                title=f"{words.storage_title(variant.write)}, {workers}",
                figures=[f"{rate_text(rate)} so far"],
                is_early=True,
            )
        )
    return points


def _rate_guides(goal: Goal, baseline: Row | None) -> list[Guide]:
    guides = []
    if goal.demand:
        guides.append(Guide(goal.demand, f"demand {number_text(goal.demand)}", is_limit=True))
    if baseline:
        rate = baseline.images_per_s.value
        guides.append(Guide(rate, f"{baseline.baseline} {number_text(rate)}", is_limit=False))
    return guides


def _size_guides(goal: Goal, cache_bytes: float) -> list[Guide]:
    guides = [Guide(cache_bytes, f"fits in RAM {bytes_text(cache_bytes)}", is_limit=False)]
    if limit := goal.max_bytes:
        guides.append(Guide(limit, f"size limit {bytes_text(limit)}", is_limit=True))
    return guides
