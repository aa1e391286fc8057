"""A study as a table."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from loaders.settings import LOAD_KNOBS, WRITE_SETTINGS
from workbench.results.study import Candidate, StudyResult, variant_name
from workbench.results.units import printable
from workbench.tuning import choice, comparing
from workbench.tuning.forecast import Row
from workbench.views.words import row_label

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SETTINGS = [*WRITE_SETTINGS, *LOAD_KNOBS]
_WITH_INTERVALS = ("dataset_bytes", "images_per_s", "warm_images_per_s", "cold_images_per_s")
_FIGURES = (
    *_WITH_INTERVALS,
    "psnr_db",
    "ssim",
    "upscaled_share",
    "top1_agreement",
    *(f"{name}_{end}" for name in _WITH_INTERVALS for end in ("low", "high")),
    "first_epoch_images_per_s",
    "cached_share",
    "conversion_s",
    "loader_memory_bytes",
    "cpu_us_per_image",
    "cold_read_share",
    "runs",
    "is_extrapolated",
    "label",
)
_LATER_FIGURES = ("cold_runs", "accuracy")
"""These come last, so that the first release's columns keep their places."""
_COMPARED = ["images_per_s", "images_per_s_low", "images_per_s_high", "dataset_bytes", "psnr_db"]


def frame(study: StudyResult, rows: Sequence[Row]) -> pd.DataFrame:
    """Makes a table with a row for each configuration of our Loader, failed ones included."""
    measured = {row.id: row for row in rows}
    allowed = choice.within_limits(choice.usable(study, list(rows)), study.goal)
    front = {row.id for row in comparing.pareto_front(allowed)}
    errors = {trial.candidate: trial.error for trial in study.trials if trial.error}
    records = {}
    for number, candidate in enumerate(study.candidates):
        if candidate.baseline:
            continue
        row = measured.get(number)
        record = _settings(study, candidate, row)
        if row:
            record |= _figures(study, row)
        error = study.variants[candidate.variant].error or errors.get(number)
        record["is_pareto"] = number in front
        record["error"] = error and printable(error)
        records[number] = record
    table = pd.DataFrame.from_dict(records, orient="index").rename_axis("id")
    table = table.reindex(columns=[*_SETTINGS, *_FIGURES, "is_pareto", "error", *_LATER_FIGURES])
    # A mode leaves gaps for the settings that it does not use. They would turn int64 into floats.
    return table.astype(dict.fromkeys(_write_settings_of_type(int), "Int64"))


def _write_settings_of_type(value_type: type) -> list[str]:
    return [name for name, setting in WRITE_SETTINGS.items() if setting.value_type is value_type]


def _settings(study: StudyResult, candidate: Candidate, row: Row | None) -> dict[str, Any]:
    """The cells of a configuration's settings. Its row has the workers for the scenario."""
    defaults = {name: knob.default for name, knob in LOAD_KNOBS.items()}
    write = study.variants[candidate.variant].write or {"write_mode": variant_name(None)}
    # A variant omits most settings at their defaults. Only "off" and "no cap" may stay as gaps.
    defaults |= {
        name: setting.default
        for name, setting in WRITE_SETTINGS.items()
        if setting.default and write["write_mode"] in setting.modes
    }
    settings = defaults | write | (row or candidate).load
    return {name: settings.get(name) for name in _SETTINGS}


def _figures(study: StudyResult, row: Row) -> dict[str, Any]:
    """The cells of a configuration's measurements and forecasts."""
    figures = row._asdict()
    if row.fidelity:
        figures |= vars(row.fidelity)
    estimates = (row.dataset_bytes, row.images_per_s, row.warm, row.cold)
    for name, estimate in zip(_WITH_INTERVALS, estimates, strict=True):
        figures[name] = estimate.value if estimate else math.nan
        figures[f"{name}_low"] = estimate.low if estimate else math.nan
        figures[f"{name}_high"] = estimate.high if estimate else math.nan
    warm = [trial.timing for trial in row.trials if trial.timing and trial.cache == "warm"]
    figures |= {
        "psnr_db": row.psnr_db,
        "cpu_us_per_image": 1e6 * sum(t.cpu_s for t in warm) / sum(t.images for t in warm),
        "cold_read_share": row.stall_shares("cold").get("read"),
        "runs": row.warm.runs,
        "cold_runs": row.cold.runs if row.cold else 0,
        "accuracy": row.accuracy.verdict if row.accuracy else None,
        "label": row_label(study, row, variant_name),
    }
    return {name: figures.get(name) for name in (*_FIGURES, *_LATER_FIGURES)}


def as_csv(table: pd.DataFrame) -> str:
    """Gives a table as CSV that is safe to open in a spreadsheet."""
    return str(table.astype(object).map(_escape_formula).to_csv())


def _escape_formula(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def comparison(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Joins two frames by configuration, with each one's figures side by side."""
    # A column that is all gaps has no numeric type, and could not be joined with one that has.
    types = dict.fromkeys(_write_settings_of_type(float), float)
    left, right = (table[_SETTINGS + _COMPARED].astype(types) for table in (first, second))
    table = left.merge(right, "outer", on=_SETTINGS, suffixes=("", "_other"))
    table["speed_ratio"] = table["images_per_s_other"] / table["images_per_s"]
    is_faster = table["images_per_s_low"] > table["images_per_s_high_other"]
    is_slower = table["images_per_s_high"] < table["images_per_s_low_other"]
    table["is_tie"] = table["speed_ratio"].notna() & ~(is_faster | is_slower)
    return table
