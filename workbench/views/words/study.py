"""A study in words: the names of its configurations, and its verdict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loaders import introspection
from loaders.transforms import Normalize
from workbench.results.study import USERS_LOADER, StudyResult
from workbench.results.units import (
    bytes_text,
    count_text,
    number_text,
    psnr_text,
    rate_text,
    ratio_text,
)
from workbench.tuning.choice import Choice
from workbench.tuning.forecast import Row, Scenario
from workbench.views.words.accuracy import accuracy_figures, accuracy_finding
from workbench.views.words.settings import storage_name

_MAX_LISTED_TIES = 6


def row_label(
    study: StudyResult, row: Row, name_of: Callable[[dict[str, Any] | None], str] = storage_name
) -> str:
    """Names a row by its storage, its workers, and any other loader setting that was varied."""
    workers = count_text(row.num_workers, "worker")
    if row.baseline and not (row.num_workers or study.present):
        return row.baseline  # Its workers are not known.
    name = row.baseline or name_of(row.write)
    return ", ".join([name, workers, *varied_settings(study, row)])


def varied_settings(study: StudyResult, row: Row) -> list[str]:
    """The loader settings that tell a row from others with the same storage and workers."""
    if row.baseline:
        is_usual = row.prefetch_factor in (None, 2) or row.baseline == USERS_LOADER
        return [] if is_usual else [f"prefetch_factor={row.prefetch_factor}"]
    # A row's own count is for the scenario's cores, and so may be one that no candidate has.
    workers = study.candidates[row.id].num_workers
    alike = [
        other.load
        for other in study.candidates
        if other.variant == row.variant and not other.baseline and other.num_workers == workers
    ]
    varied = [name for name in row.load if len({load.get(name) for load in alike}) > 1]
    return [f"{name}={row.load[name]}" for name in varied]


def row_summary(row: Row) -> str:
    """A row's forecast rate with its interval, its size and its fidelity."""
    rate = row.images_per_s
    return (
        f"{rate_text(rate.value)} ({number_text(rate.low)} to {number_text(rate.high)}), "
        f"{bytes_text(row.dataset_bytes.value)}, {psnr_text(row.psnr_db)}"
    )


def study_verdict(
    study: StudyResult,
    choice: Choice,
    *,
    baseline: Row | None,
    scenario: Scenario,
    confirmed_images_per_s: float | None,
) -> list[str]:
    """Gives the reason for a choice, its forecast, its confirmation and its ties."""
    reason = choice.reason
    if faster := choice.faster_baseline:
        reason += f" But it is slower than {faster.baseline}, so it gains you no speed."
    paragraphs = [reason, _forecast(study, choice.row, baseline, scenario)]
    if confirmed_images_per_s is not None:
        paragraphs.append(
            f"Measured warm on the sample: {rate_text(choice.row.warm.value)}, and "
            f"{number_text(confirmed_images_per_s)} when measured again afterwards."
        )
    if (check := choice.row.accuracy) and not check.is_identical:
        finding = accuracy_finding(check)
        paragraphs.append(
            f"In the accuracy check it was {finding[0].lower()}{finding[1:]} "
            f"{accuracy_figures(check)}"
        )
    if choice.ties:
        names = [storage_name(tie.write) for tie in choice.ties[:_MAX_LISTED_TIES]]
        if len(choice.ties) > _MAX_LISTED_TIES:
            names.append("and more")
        paragraphs.append(f"Its speed ties with: {'; '.join(names)}.")
    return paragraphs


def _forecast(study: StudyResult, row: Row, baseline: Row | None, scenario: Scenario) -> str:
    """Words a row's forecast, and compares it with the baseline and with the source."""
    samples = scenario.samples_of(study)
    text = f"Forecast for all {samples:,} images: {row_summary(row)}."
    if baseline:
        baseline_rate = baseline.images_per_s.value
        gain = row.images_per_s.value / baseline_rate
        name = row_label(study, baseline).replace(", ", " with ", 1)
        text += f" That is {ratio_text(gain)} times the {rate_text(baseline_rate)} of {name}."
    source_bytes = study.source_variant.dataset_bytes
    if row.write and source_bytes:
        size_bytes = source_bytes.value * samples / study.survey.samples
        text += f" The source takes {bytes_text(size_bytes)}."
    return text


def assumptions(study: StudyResult, row: Row, scenario: Scenario) -> str:
    """Says what job and what machine a row's forecast is for."""
    names = map(_transform_name, introspection.from_json(study.recipe.transforms))
    transforms = ", ".join(names) or "no transforms"
    if study.recipe.is_assumed:
        transforms += " (the default, as none were given)"
    ranks = count_text(scenario.ranks_of(study), "rank")
    cores = count_text(scenario.cores or study.machine.cores, "core")
    memory = bytes_text(scenario.memory_bytes or study.machine.memory_bytes)
    storage = "storage as fast as was measured"
    if scenario.storage_mb_per_s:
        storage = f"storage of {scenario.storage_mb_per_s:,.0f} MB/s"
    return (
        f"Assumes {transforms}; batches of {row.batch_size}; {ranks} on {cores}, all free for "
        f"loading; {memory} of memory; and {storage}."
    )


def _transform_name(transform: Any) -> str:
    """A short name, such as "Resize(256)" or "CenterCrop(224x160)"."""
    kind = Normalize if isinstance(transform, Normalize) else type(transform)
    name: str = getattr(transform, "label", kind.__name__)
    if not hasattr(transform, "size"):
        return name
    distinct_sides = dict.fromkeys(np.atleast_1d(transform.size).tolist())
    return f"{name}({'x'.join(map(str, distinct_sides))})"
