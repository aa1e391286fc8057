"""What a sweep takes from the user's DataLoader and from their training step."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from loaders import LoaderError, config, write
from loaders.introspection import Function, every_transform, trial_loader
from loaders.settings import LoadSettings
from loaders.sources import RecordReader
from workbench.measuring.dataloaders.examining import (
    Examined,
    examine,
    first_batch,
    is_dataloader,
    samples_of,
)
from workbench.measuring.dataloaders.transform import keeping_random_state
from workbench.measuring.profiler.demand import measure_demand
from workbench.measuring.profiler.runner import as_step
from workbench.results.study import StudyResult
from workbench.results.units import rate_text
from workbench.tuning.jobs import SweepInputs


def examined(source: Any, transforms: Any = None) -> Examined | None:
    """Examines the source if it is a DataLoader. One that was examined already is given back."""
    if isinstance(source, Examined):
        return source
    return examine(source, transforms) if is_dataloader(source) else None


def data_in(source: Any) -> Any:
    """Gives the samples of a DataLoader. Any other source is given back as it is."""
    return samples_of(source) if is_dataloader(source) else source


def functions_in(transforms: Any) -> list[Any]:
    """The Python functions among some transforms, of which a saved study has only the names."""
    chain: Any = LoadSettings(transforms=transforms).transforms
    return [step.function for step in every_transform(chain) if isinstance(step, Function)]


def take_demand_from_step(
    study: StudyResult, inputs: SweepInputs, step: Callable[..., Any]
) -> None:
    """Runs the training step on one batch, and makes its rate the study's demand."""
    with keeping_random_state():
        loader = inputs.baseline
        if loader is None:
            loader = [sample_batch(study, inputs)]
        batch = first_batch(loader)
        try:
            demand = measure_demand(as_step(step, None), batch)
        except LoaderError:
            raise
        except Exception as error:
            raise LoaderError(f"The step raised {error!r} on a batch.") from error
    study.goal.demand = demand.images_per_s
    study.add_public_note(
        f"Your step can take {rate_text(demand.images_per_s)}, which is the demand."
    )
    if demand.busy_cores > max(study.machine.cores / 2, 1.2):
        study.add_public_note(
            f"Your step keeps {demand.busy_cores:.1f} of the {study.machine.cores} cores busy. A "
            "loader must share those with it, so the epochs will take longer than forecast."
        )


def sample_batch(study: StudyResult, inputs: SweepInputs, **overrides: Any) -> Any:
    """Loads one batch of the sample. It is written first, since a source may not be loadable.

    `overrides` are keywords of `loaders.Loader`. Its seed also decides which images are taken.
    """
    load = study.candidates[0].load | overrides | {"transforms": inputs.transforms}
    settings = config.with_overrides(LoadSettings(), load)
    shuffled = np.random.default_rng(settings.seed).permutation(study.survey.good_indices)
    indices = np.resize(shuffled, settings.batch_size).tolist()
    # A copy of a file is the quickest to write, and loses nothing.
    mode = "raw" if study.survey.formats.keys() & {"raw", "decoded"} else "original"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "batch")
        write(inputs.source, path, write_mode=mode, indices=indices, progress=False)
        (batch,) = trial_loader(RecordReader(path), settings)
        return batch
