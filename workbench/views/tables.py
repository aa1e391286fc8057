"""A study as a table."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from workbench.results.study import StudyResult
from workbench.results.units import printable
from workbench.tuning import choice
from workbench.tuning.forecast import Row
from workbench.tuning.grid import LOAD_AXES, WRITE_AXES
from workbench.views.words import row_label

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def frame(study: StudyResult, rows: Sequence[Row]) -> pd.DataFrame:
    """A row per configuration of ours, failed ones included."""
    measured = {row.id: row for row in rows}
    allowed = choice.within_limits(choice.usable(study, list(rows)), study.goal)
    front = {row.id for row in choice.pareto_front(allowed)}
    errors = {trial.candidate: trial.error for trial in study.trials if trial.error}
    records = {}
    for number, candidate in enumerate(study.candidates):
        variant, row = study.variants[candidate.variant], measured.get(number)
        if not candidate.baseline:
            settings = (
                {"device": "cpu", "decode": "cpu"}
                | (variant.write or {"write_mode": "unconverted"})
                | (row or candidate).load
            )
            records[number] = {name: settings.get(name) for name in (*WRITE_AXES, *LOAD_AXES)}
            records[number] |= _figures(study, row) if row else {}
            error = variant.error or errors.get(number)
            records[number] |= {"is_pareto": number in front, "error": error and printable(error)}
    table = pd.DataFrame.from_dict(records, orient="index").rename_axis("id")
    table = table.reindex(columns=[*WRITE_AXES, *LOAD_AXES, *_COLUMNS, "is_pareto", "error"])
    whole = ("max_resolution", "max_short_side", "jpeg_quality", "smart_threshold")
    return table.astype(dict.fromkeys(whole, "Int64"))


_BANDS = ("dataset_bytes", "images_per_s", "warm_images_per_s", "cold_images_per_s")
_COLUMNS = (
    *_BANDS,
    *("psnr_db", "ssim", "upscaled_share", "top1_agreement"),
    *(f"{name}_{end}" for name in _BANDS for end in ("low", "high")),
    *("first_epoch_images_per_s", "cached_share", "conversion_s", "loader_memory_bytes"),
    *("cpu_us_per_image", "cold_read_share", "runs", "is_extrapolated", "label"),
)


def _figures(study: StudyResult, row: Row) -> dict[str, Any]:
    figures = row._asdict() | (vars(row.fidelity) if row.fidelity else {})
    for name, band in zip(
        _BANDS, (row.dataset_bytes, row.images_per_s, row.warm, row.cold), strict=True
    ):
        values = band[:3] if band else [math.nan] * 3
        figures |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
    warm = [trial.timing for trial in row.trials if trial.timing and trial.cache == "warm"]
    figures |= {
        "psnr_db": row.psnr_db,
        "cpu_us_per_image": 1e6 * sum(t.cpu_s for t in warm) / sum(t.images for t in warm),
        "cold_read_share": row.stall_shares("cold").get("read"),
        "runs": row.warm.runs,
        "label": row_label(study, row),
    }
    return {name: figures.get(name) for name in _COLUMNS}


def as_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe."""

    def inert(value: Any) -> Any:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    return str(table.astype(object).map(inert).to_csv())


def comparison(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The configurations of both frames, with each one's figures side by side."""
    settings = [*WRITE_AXES, *LOAD_AXES]
    figures = ["images_per_s", "images_per_s_low", "images_per_s_high", "dataset_bytes", "psnr_db"]
    keyed = [t[settings + figures].astype({"compress_probability": float}) for t in (first, second)]
    table = keyed[0].merge(keyed[1], "outer", on=settings, suffixes=("", "_other"))
    table["speed_ratio"] = table["images_per_s_other"] / table["images_per_s"]
    is_apart = (table["images_per_s_low"] > table["images_per_s_high_other"]) | (
        table["images_per_s_high"] < table["images_per_s_low_other"]
    )
    table["is_tie"] = table["speed_ratio"].notna() & ~is_apart
    return table
