"""A study as a private report may show it.

It is built from a list of what may be shown, so whatever is added to a study later stays out until
it is listed here.
"""

from typing import Any

from workbench.results.base import Storage
from workbench.results.study import StudyResult

_HIDDEN = "(left out)"


def _fields(*names: str) -> dict[str, Any]:
    """Lists fields in the form that pydantic's `include` takes."""
    return dict.fromkeys(names, True)


_FIDELITY = _fields("crops", "mean_squared_error", "ssim", "upscaled_share", "top1_agreement")
_VARIANT = _fields("write", "dataset_bytes", "write_images_per_s", "storage_images_per_s")
_VARIANT |= _fields("read_latency_s")
_SHOWN = {
    **_fields("created", "seed", "ranks", "goal", "budget", "finalists", "winner", "status"),
    **_fields("elapsed_s", "expected_s", "expected_scratch_bytes"),
    "machine": _fields("cpu", "cores", "memory_bytes", "system", "decoder", "versions"),
    "recipe": _fields(
        "transforms",
        "val_transforms",
        "derived_val_transforms",
        "random_val_steps",
        "output_bytes",
        "is_assumed",
        "python_size",
    ),
    "survey": _fields(
        "samples",
        "is_loadable",
        "indices",
        "source_bytes",
        "mean_source_bytes",
        "sizes",
        "formats",
        "channels",
        "raster_dtype",
    ),
    "variants": {"__all__": _VARIANT | {"fidelity": _FIDELITY}},
    "candidates": {"__all__": _fields("variant", "load", "baseline", "prefetch_factor")},
    "trials": {
        "__all__": _fields(
            "candidate", "phase", "round", "cache", "timing", "group", "others_cpu_share"
        )
    },
    "present": _fields(
        *("batch_size", "epoch_samples", "num_workers", "prefetch_factor", "persistent_workers"),
        *("is_shuffled", "drop_last", "pin_memory", "own_arguments", "is_iterable", "is_wrapped"),
        *("is_source", "transform_code", "transform_form", "needs_compose"),
    ),
    "accuracy": {
        "__all__": _fields(
            *("write", "model", "images", "classes", "guessing_accuracy", "original_accuracy"),
            *("change_on_stored", "change_on_originals", "is_identical"),
        )
    },
}


def without_private_data(study: StudyResult) -> StudyResult:
    """Copies a study without any picture, or any name of a file, a class or a host.

    Error messages may hold such names, so they are left out too.
    """
    shown = study.model_dump(include=_SHOWN)
    survey = study.survey
    shown["machine"]["host"] = _HIDDEN
    shown["scratch"] = _hidden_storage(study.scratch, _HIDDEN)
    shown["survey"] |= {
        "name": "a private dataset",
        "place": survey.place and _hidden_storage(survey.place, "path/to/train"),
        "problems": dict.fromkeys(survey.problems, (_HIDDEN, _HIDDEN)),
        "origin": survey.origin and {"path": "path/to/train"},
        "validation": survey.validation and {"path": "path/to/val"},
    }
    for name in ("variants", "trials"):
        for copy, outcome in zip(shown[name], getattr(study, name), strict=True):
            copy["error"] = outcome.error and _HIDDEN
    shown["data_change"] = study.data_change
    shown["notes"] = list(study.public_notes)
    if len(study.notes) > len(study.public_notes):
        shown["notes"].append("The full report has more notes, which may name files or classes.")
    return StudyResult.model_validate(shown)


def _hidden_storage(storage: Storage, path: str) -> Storage:
    """Keeps only the kind of file system, and whether it is object storage."""
    mount = f"{storage.file_system}://{_HIDDEN}" if storage.is_remote else _HIDDEN
    return Storage(path=path, mount=mount, file_system=storage.file_system)
