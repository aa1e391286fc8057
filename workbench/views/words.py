"""Verdicts and labels in plain words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from loaders import introspection
from workbench.results.profile import ProfileResult, main_cause
from workbench.results.study import Goal, StudyResult
from workbench.results.units import (
    bytes_text,
    count_text,
    duration_text,
    number_text,
    psnr_text,
    rate_text,
)
from workbench.tuning.choice import Choice
from workbench.tuning.forecast import Row, Scenario
from workbench.tuning.statistics import fit_rates

_SHORT_EPOCH_BATCHES = 40
_MOST_LISTED = 16
_DOING = {
    "read": "reading from storage",
    "decode": "decoding",
    "transform": "the transforms",
    "transfer": "the transfer to the device, and the work there",
    "other": "the loader, in a stage that was not timed",
}


def _doing(cause: str, is_from_memory: bool) -> str:
    return "copying from the page cache" if cause == "read" and is_from_memory else _DOING[cause]


def profile_verdict(result: ProfileResult) -> list[str]:
    """The finding, and then the next step."""
    if result.cache.fits_in_memory:
        return _verdict(result)
    caveat = (
        "But this run was warm, and the whole dataset does not fit in memory, so training will "
        "read it from storage. Next step: profile with cache='cold'."
    )
    return [_verdict(result)[0], caveat]


def _verdict(result: ProfileResult) -> list[str]:
    rate, share = rate_text(result.images_per_s), f"{result.stall_share:.0%}"
    if result.bottleneck == "trainer":
        return [
            f"The trainer is the bottleneck: it runs at {rate} and waits for data "
            f"{share} of the time.",
            "Tuning the loader will not help.",
        ]
    finding = f"Alone, the loader delivers {rate}."
    if result.demand:
        finding = (
            f"The trainer waits {share} of the time: it gets {rate} and could take "
            f"{number_text(result.demand)}."
        )
    sentences = [f"{finding} The bottleneck is {_doing(result.bottleneck, result.is_from_memory)}."]
    if result.bottleneck == "transform" and result.costs and (slowest := result.costs.slowest_step):
        sentences[0] += (
            f" The slowest is {slowest}, at {duration_text(result.costs.steps_s[slowest])} per "
            "image."
        )
    if advice := result.advice:
        sentences.append(f"Next step: {advice.step[0].lower()}{advice.step[1:]}.")
        if advice.images_per_s:
            gain = advice.images_per_s / result.images_per_s
            how = "at most" if advice.is_upper_bound else "about"
            sentences[-1] += (
                f" Expect {how} {rate_text(advice.images_per_s)}, {gain:.1f} times the rate now."
            )
    return sentences


def wait_percentiles_s(result: ProfileResult) -> dict[int, float]:
    return {
        p: float(np.percentile([wait.wait_s for wait in result.waits], p)) for p in (50, 95, 99)
    }


def profile_facts(result: ProfileResult) -> dict[str, str]:
    subject, elapsed_s = result.subject, result.elapsed_s
    stalls = [
        f"{c} {s / elapsed_s:.0%}" for c, s in result.stall_s.items() if s / elapsed_s >= 0.005
    ]
    state = result.cache
    facts = {
        "Loader": subject.description,
        "Measured": f"{count_text(result.images, 'image')} in {duration_text(elapsed_s)}",
        "Page cache": f"{state.asked}, {'verified' if state.verified else 'not verified'}"
        if state.asked
        else "as it was",
        "First batch": duration_text(result.first_batch_s),
        "Wait per batch": ", ".join(
            f"p{p} {duration_text(s)}" for p, s in wait_percentiles_s(result).items()
        ),
        "Time stalled": f"{result.stall_share:.0%}" + (f" ({', '.join(stalls)})" if stalls else ""),
        "Stages alone": ", ".join(
            f"{s} {rate_text(r)}" for s, r in result.capacity_images_per_s.items()
        ),
    }
    if result.costs and subject.kind == "loaders":
        facts["Waiting for the GIL"] = (
            f"{result.costs.gil_wait_s / max(result.costs.work_s, 1e-12):.0%} of the workers' time"
        )
        by_cost = sorted(result.costs.steps_s.items(), key=lambda pair: -pair[1])
        facts["Steps, per image"] = ", ".join(f"{label} {duration_text(s)}" for label, s in by_cost)
    if storage := result.storage:
        facts["Storage"] = (
            f"{bytes_text(storage.bandwidth_bytes_per_s)}/s at best, and "
            f"{duration_text(storage.latency_s)} for one read of {bytes_text(storage.read_bytes)}"
        )
    if subject.listing_s is not None:
        facts["Listing the folder"] = duration_text(subject.listing_s)
    facts["Machine"] = (
        f"{count_text(result.machine.cores, 'core')}, "
        f"{bytes_text(result.machine.memory_bytes)} of memory"
    )
    return {name: text for name, text in facts.items() if text}


def profile_notes(result: ProfileResult) -> list[str]:
    notes, batches = list(result.cache.notes), result.epoch_batches
    if batches and batches < _SHORT_EPOCH_BATCHES and result.bottleneck != "trainer":
        notes.append(
            f"An epoch ends after batch {batches}, and each one starts with nothing prefetched. "
            "That adds to the waits, so a larger dataset would load faster."
        )
    if result.trainer == "sleep":
        notes.append(
            "The step was a sleep, which frees the CPU and the GIL. A real one may wait more."
        )
    return notes


def storage_label(write: dict[str, Any] | None) -> str:
    if write is None:
        return "unconverted"
    forms = {
        "write_mode": "{}",
        "compress_probability": "{:.0%} jpg",
        "smart_threshold": "over {:,} B",
        "restart_markers": "with markers",
        "jpeg_quality": "q{}",
        "jpeg_optimize": "optimised",
        "max_short_side": "short {}",
        "max_resolution": "long {}",
    }
    return " ".join(form.format(write[name]) for name, form in forms.items() if name in write)


def row_label(study: StudyResult, row: Row) -> str:
    """The storage, the workers, and any other loader setting that the study varied."""
    if row.baseline:
        workers = row.load["num_workers"]
        return row.baseline + (f", {count_text(workers, 'worker')}" if workers else "")
    ours = [c.load for c in study.candidates if c.variant == row.variant and not c.baseline]
    same_workers = [
        load for load in ours if load["num_workers"] == study.candidates[row.id].load["num_workers"]
    ]
    varied = [
        f"{k}={v}"
        for k, v in row.load.items()
        if k != "num_workers" and len({load[k] for load in same_workers}) > 1
    ]
    return ", ".join(
        [storage_label(row.write), count_text(row.load["num_workers"], "worker"), *varied]
    )


def row_summary(row: Row) -> str:
    rate = row.images_per_s
    return (
        f"{rate_text(rate.value)} ({number_text(rate.low)} to {number_text(rate.high)}), "
        f"{bytes_text(row.dataset_bytes.value)}, {psnr_text(row.psnr_db)}"
    )


def row_stalls(row: Row, goal: Goal) -> list[str]:
    sentences = []
    for cache, rate in (("warm", row.warm), ("cold", row.cold)):
        if rate and (shares := row.stall_shares(cache)):
            cause = main_cause(shares, cache == "cold")
            limit = f"The bottleneck is {_doing(cause, cache == 'warm')}."
            if goal.demand and rate.low > goal.demand:
                limit = "That is more than the trainer takes, so it will not wait."
            sentences.append(f"{cache.capitalize()}: {rate_text(rate.value)}. {limit}")
    return sentences


def study_verdict(
    study: StudyResult, choice: Choice, baseline: Row | None, scenario: Scenario
) -> list[str]:
    row, samples = choice.row, scenario.samples_of(study)
    sentences = [choice.reason]
    if faster := choice.faster_baseline:
        sentences[0] += f" But it is slower than {faster.baseline}, so it gains you no speed."
    sentences.append(f"Forecast for all {samples:,} images: {row_summary(row)}.")
    if baseline:
        gain = row.images_per_s.value / baseline.images_per_s.value
        sentences[-1] += (
            f" That is {gain:.1f} times the {rate_text(baseline.images_per_s.value)} of "
            f"{row_label(study, baseline).replace(', ', ' with ')}."
        )
    if row.write and (source := study.variants[0].dataset_bytes):
        size_bytes = source.value * samples / study.survey.samples
        sentences[-1] += f" The source takes {bytes_text(size_bytes)}."
    again = fit_rates(t for t in row.trials if t.phase == "confirm" and t.cache == "warm")
    if again:
        sentences.append(
            f"Measured warm on the sample: {rate_text(row.warm.value)}, and "
            f"{number_text(again[row.id].value)} when measured again in a fresh process."
        )
    if choice.ties:
        tied = "; ".join(storage_label(tie.write) for tie in choice.ties[:6])
        sentences.append(f"Its speed ties with: {tied}{'; and more' * (len(choice.ties) > 6)}.")
    return sentences


def assumptions(study: StudyResult, row: Row, scenario: Scenario) -> str:
    steps: Any = introspection.from_json(study.recipe.transforms)
    names = [
        getattr(s, "label", type(s).__name__) + (f"({_size(s.size)})" if hasattr(s, "size") else "")
        for s in steps
    ]
    machine = study.machine
    storage = (
        f"storage of {scenario.storage_mb_per_s:,.0f} MB/s"
        if scenario.storage_mb_per_s
        else "the storage measured"
    )
    return (
        f"Assumes {', '.join(names) or 'no transforms'}"
        f"{' (the default, as none were given)' * study.recipe.is_assumed}; batches of "
        f"{row.load['batch_size']}; {count_text(scenario.ranks_of(study), 'rank')} on "
        f"{count_text(scenario.cores or machine.cores, 'core')}, all free for loading; "
        f"{bytes_text(scenario.memory_bytes or machine.memory_bytes)} of memory; and {storage}."
    )


def _size(size: Any) -> str:
    return "x".join(map(str, dict.fromkeys(np.atleast_1d(size).tolist())))


def data_change_warning(study: StudyResult) -> str:
    return (
        f"The data has changed since this study was made: {study.data_change}. Its counts and "
        "forecasts are of the data as it was. Run a new sweep."
    )


def random_validation_warning(study: StudyResult) -> str:
    names = ", ".join(study.recipe.random_val_steps)
    if study.recipe.val_transforms is not None:
        return f"Validation can differ between epochs, since val_transforms are random: {names}."
    return (
        f"Validation can differ between epochs, since it keeps {names}, which is random and "
        "cannot be left out. Give the sweep val_transforms, or give from_config your validation "
        "transforms as transforms."
    )


def _validation_warnings(study: StudyResult) -> Iterator[str]:
    recipe = study.recipe
    if recipe.random_val_steps:
        yield random_validation_warning(study)
    if recipe.val_transforms is not None:
        return
    kept = introspection.functions_by_label(study.val_transforms())
    if recipe.derived_val_transforms is None:  # The first release did not run the functions.
        if kept:
            yield (
                f"Validation keeps {', '.join(kept)}. If that is random, give val_transforms, or "
                "edit [load.val] in the config."
            )
        return
    trained_with = introspection.functions_by_label(introspection.from_json(recipe.transforms))
    if left_out := [label for label in trained_with if label not in kept]:
        yield (
            f"Validation leaves out {', '.join(left_out)}. If it needs more than [load.val] in "
            "the config has, give val_transforms."
        )


def _never_tried(study: StudyResult) -> list[str]:
    """The storage or the configurations that have no warm trial, and did not fail either."""
    tried = {trial.candidate for trial in study.trials if trial.cache == "warm" or trial.error}
    by_label: dict[str, list[int]] = {}
    for number, candidate in enumerate(study.candidates):
        variant = study.variants[candidate.variant]
        if not variant.error:
            label = candidate.baseline or storage_label(variant.write)
            by_label.setdefault(label, []).append(number)
    labels = []
    for label, numbers in by_label.items():
        workers = {number: study.candidates[number].load["num_workers"] for number in numbers}
        left = [number for number in numbers if number not in tried]
        if left == numbers:
            labels.append(label)
        elif left and len(set(workers.values())) == len(numbers):  # The workers tell them apart.
            counts = " or ".join(count_text(workers[number], "worker") for number in left)
            labels.append(f"{label} with {counts}")
        elif left:
            labels.append(f"{label} with {len(left)} of its {len(numbers)} loader settings")
    return labels


def study_warnings(study: StudyResult, row: Row | None, scenario: Scenario) -> list[str]:
    found, survey = [], study.survey
    if study.data_change:
        found.append(data_change_warning(study))
    if study.status != "finished":
        how = "ran out of time" if study.status == "out of time" else "is unfinished"
        found.append(f"The study {how}, so these figures rest on fewer trials. It can be resumed.")
    if untried := _never_tried(study):
        more = f"; and {len(untried) - _MOST_LISTED} more" if len(untried) > _MOST_LISTED else ""
        found.append(f"Never tried: {'; '.join(untried[:_MOST_LISTED])}{more}.")
    if survey.problems:
        found.append(
            f"{len(survey.problems):,} of the {len(survey.indices):,} sampled images cannot be "
            "read. Convert with on_error='skip'."
        )
    if failed := failures(study):
        found.append(
            f"{count_text(len(failed), 'trial')} failed. The first was {': '.join(failed[0])}"
        )
    if row and not row.cached_share:
        found.append("Object storage is read again in every epoch, unless stage_to is set.")
    elif row and row.cached_share < 1:
        found.append(
            f"Only {min(row.cached_share, 0.99):.0%} of the data fits in memory, so storage can "
            "limit every epoch."
        )
    rank_samples = scenario.samples_of(study) / scenario.ranks_of(study)
    if row and (batches := math.ceil(rank_samples / row.load["batch_size"])) < _SHORT_EPOCH_BATCHES:
        found.append(
            f"These rates are for long epochs. Here an epoch ends after batch {batches}, and "
            "starting each one takes time, so expect less."
        )
    if row and len({c.load["batch_size"] for c in study.candidates}) > 1:
        ran = {t.timing.batch_size for t in row.trials if t.timing and t.cache == "warm"}
        if max(ran) < row.load["batch_size"]:
            found.append(
                f"Its trials ran with batches of {max(ran)}, to stay short, so they cannot tell "
                "larger batch sizes apart. A longer window_s would."
            )
    if row and row.is_extrapolated:
        found.append(
            f"The rate is scaled up from {count_text(study.machine.cores, 'core')}. Tune on the "
            "real machine to confirm it."
        )
    if row:
        found += _validation_warnings(study)
    return [*found, *study.notes]


def failures(study: StudyResult) -> list[tuple[str, str]]:
    """What failed, and why."""
    found = [(f"writing {storage_label(v.write)}", v.error) for v in study.variants if v.error]
    for trial in study.trials:
        if trial.error:
            candidate = study.candidates[trial.candidate]
            name = candidate.baseline or storage_label(study.variants[candidate.variant].write)
            found.append(
                (
                    f"{name}, {count_text(candidate.load['num_workers'], 'worker')}, {trial.cache}",
                    trial.error,
                )
            )
    return found
