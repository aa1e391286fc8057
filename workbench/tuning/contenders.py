"""Which candidates are worth more trials. The model of `rates.py` stands in for the rest."""

from collections.abc import Iterable

from workbench.results.study import StudyResult
from workbench.tuning import choice, comparing
from workbench.tuning.forecast import Row
from workbench.tuning.planning import FINALISTS


def for_cold_trials(study: StudyResult) -> list[int]:
    """Lists the baselines, and each configuration of ours with its most workers."""
    candidates = sorted(enumerate(study.candidates), key=lambda pair: pair[1].num_workers)
    most = {candidate.family: number for number, candidate in candidates if not candidate.baseline}
    return [*most.values(), *(number for number, candidate in candidates if candidate.baseline)]


def still_open(study: StudyResult, rows: list[Row]) -> list[int]:
    """Lists the candidates that some goal could choose, and the baselines to compare them with.

    A way of storing is rarely out of the running, since the goal may change. But of its loader
    settings, only those that might be its best are timed again.
    """
    ours = [row for row in rows if not row.baseline]
    best = {row.variant: row for row in comparing.best_of_each_variant(ours)}
    close = [
        row for row in ours if row is best[row.variant] or comparing.is_tie(row, best[row.variant])
    ]
    return _ids([*close, *_of_chosen_variant(study, rows), *_baselines(rows)])


def finalists(study: StudyResult, rows: list[Row]) -> list[int]:
    """Lists the best few for the goal, and all that the advice sets beside them."""
    usable = choice.usable(study, rows)
    best = choice.ranked(usable, study.goal, FINALISTS, comparing.best_baseline(rows))
    beside = choice.alternatives(study, rows, study.goal).values()
    ladder = [comparing.best_unconverted(usable), choice.best_conversion(study, rows, study.goal)]
    return _ids([*best, *beside, *ladder, *_baselines(rows)])


def _of_chosen_variant(study: StudyResult, rows: list[Row]) -> list[Row]:
    chosen = choice.recommended(study, rows, study.goal)
    return [r for r in rows if chosen and r.variant == chosen.row.variant and not r.baseline]


def _baselines(rows: list[Row]) -> list[Row | None]:
    return [comparing.present_baseline(rows), comparing.best_baseline(rows)]


def _ids(rows: Iterable[Row | None]) -> list[int]:
    return list(dict.fromkeys(row.id for row in rows if row))
