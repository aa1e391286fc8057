"""The warnings that go with a study's verdict."""

import math
from collections import defaultdict
from collections.abc import Iterator

from loaders import introspection
from workbench.results.study import Candidate, StudyResult
from workbench.results.units import count_text
from workbench.tuning.forecast import Row, Scenario
from workbench.views.words.profile import SHORT_EPOCH_BATCHES, busy_machine_warning
from workbench.views.words.settings import storage_name

_MAX_LISTED_UNTRIED = 16


def study_warnings(study: StudyResult, row: Row | None, scenario: Scenario) -> list[str]:
    """Lists the warnings about a study and its chosen row, and then the study's notes."""
    found = list(_evidence_warnings(study))
    if row:
        found += _forecast_warnings(study, row, scenario)
        found += _validation_warnings(study)
    return [*found, *study.notes]


def data_change_warning(study: StudyResult) -> str:
    return (
        f"The data has changed since this study was made: {study.data_change}. The study's counts "
        "and forecasts describe the data as it was. Run a new sweep."
    )


def random_validation_warning(study: StudyResult) -> str:
    names = ", ".join(study.recipe.random_val_steps)
    if study.recipe.val_transforms is not None:
        return f"Validation can differ between epochs, since val_transforms are random: {names}."
    return (
        f"Validation can differ between epochs, since it keeps {names}, which is random and "
        "cannot be left out. Give the sweep val_transforms, or pass your validation transforms "
        "to from_config(transforms=...)."
    )


def failures(study: StudyResult) -> list[tuple[str, str]]:
    """Lists each write and each trial that failed, with its error."""
    found = [(f"writing {storage_name(v.write)}", v.error) for v in study.variants if v.error]
    for trial in study.trials:
        if trial.error:
            candidate = study.candidates[trial.candidate]
            workers = count_text(candidate.num_workers, "worker")
            found.append((f"{_name_of(study, candidate)}, {workers}, {trial.cache}", trial.error))
    return found


def _name_of(study: StudyResult, candidate: Candidate) -> str:
    """The name of a baseline, or else of the candidate's storage."""
    return candidate.baseline or storage_name(study.variants[candidate.variant].write)


def _evidence_warnings(study: StudyResult) -> Iterator[str]:
    """Warns of measurements that are missing or out of date."""
    if study.data_change:
        yield data_change_warning(study)
    if study.status != "finished":
        how = "ran out of time" if study.status == "out of time" else "is unfinished"
        yield f"The study {how}, so these figures rest on fewer trials. It can be resumed."
    if untried := _never_tried(study):
        listed = untried[:_MAX_LISTED_UNTRIED]
        if len(untried) > len(listed):
            listed.append(f"and {len(untried) - len(listed)} more")
        yield f"Never tried: {'; '.join(listed)}."
    if busy := [trial.others_cpu_share for trial in study.trials if trial.cache == "warm"]:
        yield from busy_machine_warning(sum(busy) / len(busy))
    survey = study.survey
    if survey.problems:
        yield (
            f"{len(survey.problems):,} of the {len(survey.indices):,} sampled images cannot be "
            "read. They are left out with on_error='skip', which the code and the config here set."
        )
    if failed := failures(study):
        what, error = failed[0]
        yield f"{count_text(len(failed), 'trial')} failed. The first was {what}: {error}"


def _never_tried(study: StudyResult) -> list[str]:
    """Names the storage or the configurations that have no warm trial, and did not fail either."""
    tried = {trial.candidate for trial in study.trials if trial.cache == "warm" or trial.error}
    numbers_by_name: dict[str, list[int]] = defaultdict(list)
    for number, candidate in enumerate(study.candidates):
        if not study.variants[candidate.variant].error:
            numbers_by_name[_name_of(study, candidate)].append(number)
    labels = []
    for name, numbers in numbers_by_name.items():
        workers = {number: study.candidates[number].num_workers for number in numbers}
        untried = [number for number in numbers if number not in tried]
        if not untried:
            continue
        if untried == numbers:
            labels.append(name)
        elif len(set(workers.values())) == len(numbers):  # The workers tell them apart.
            counts = " or ".join(count_text(workers[number], "worker") for number in untried)
            labels.append(f"{name} with {counts}")
        else:
            labels.append(f"{name} with {len(untried)} of its {len(numbers)} loader settings")
    return labels


def _forecast_warnings(study: StudyResult, row: Row, scenario: Scenario) -> Iterator[str]:
    """Warns of reasons why training may not get a row's forecast rate."""
    if row.psnr_db < math.inf and not row.accuracy:
        yield (
            "This storage is lossy, and PSNR cannot tell whether that costs accuracy: run the "
            "accuracy check. For a generative model or for FID, use the lossless choice."
        )
    if not row.cached_share:
        yield "Object storage is read again in every epoch, unless stage_to is set."
    elif row.cached_share < 1:
        share = min(row.cached_share, 0.99)  # It must not be rounded to 100%.
        yield f"Only {share:.0%} of the data fits in memory, so storage can limit every epoch."
    rank_samples = scenario.samples_of(study) / scenario.ranks_of(study)
    batches = math.ceil(rank_samples / row.batch_size)
    if batches < SHORT_EPOCH_BATCHES:
        yield (
            f"These rates are for long epochs. Here an epoch ends after batch {batches}, and "
            "starting each one takes time, so expect less."
        )
    if len({candidate.batch_size for candidate in study.candidates}) > 1:
        largest = max(t.timing.batch_size for t in row.trials if t.timing and t.cache == "warm")
        if largest < row.batch_size:
            yield (
                f"To stay short, this configuration's trials ran with batches of {largest}, so "
                "they cannot tell larger batch sizes apart. To compare those, give the sweep a "
                "longer window_s."
            )
    if row.is_extrapolated:
        cores = count_text(study.machine.cores, "core")
        yield (
            f"The rate is scaled up from trials on {cores}. Tune on the real machine to confirm it."
        )


def _validation_warnings(study: StudyResult) -> Iterator[str]:
    """Warns where the exported validation transforms may not be what the user wants."""
    recipe = study.recipe
    if recipe.random_val_steps:
        yield random_validation_warning(study)
    if recipe.val_transforms is not None:
        return
    kept = introspection.functions_by_label(study.val_transforms())
    if recipe.derived_val_transforms is None:  # The first release did not run the functions.
        if kept:
            yield (
                f"Validation keeps {', '.join(kept)}. If that is random, give the sweep "
                "val_transforms, or edit [load.val] in the config."
            )
        return
    trained_with = introspection.functions_by_label(introspection.from_json(recipe.transforms))
    left_out = [label for label in trained_with if label not in kept]
    if left_out:
        yield (
            f"Validation leaves out {', '.join(left_out)}. If the transforms under [load.val] in "
            "the config are not enough, give the sweep val_transforms."
        )
