"""Trying storage and loader settings on a sample."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from loaders import LoaderError
from loaders.errors import checked_int, checked_positive
from loaders.settings import KNOBS, MAX_SEED, WRITE_KNOBS
from loaders.sources import understood
from loaders.storage import PathLike, as_location, as_path
from workbench.api.goal import Goal, override_goal, to_stored_goal
from workbench.api.job import examined, take_demand_from_step
from workbench.api.study import Study, SweepProgress, check_on_progress
from workbench.measuring.data.splits import open_training
from workbench.measuring.dataloaders.examining import describe_dataloader, is_dataloader
from workbench.measuring.profiler.recorder import check_loader
from workbench.measuring.profiler.runner import as_step
from workbench.results.units import printable
from workbench.tuning.grid import checked_grid, checked_storage
from workbench.tuning.jobs import SweepInputs
from workbench.tuning.planning import Request, plan_study

Value = TypeVar("Value")
Values: TypeAlias = Iterable[Value | None] | Value | None
_MAX_ROUNDS = 100


def sweep(
    source: Any,
    *,
    write_mode: Values[str] = None,
    jpeg_quality: Values[int] = None,
    jpeg_subsampling: Values[str] = None,
    max_resolution: Values[int] = None,
    max_short_side: Values[int] = None,
    compress_probability: Values[float] = None,
    smart_threshold: Values[int] = None,
    restart_markers: Values[bool] = None,
    jpeg_optimize: Values[bool] = None,
    num_workers: Values[int] = None,
    read_concurrency: Values[int] = None,
    batch_size: Values[int] = None,
    batches_ahead: Values[int] = None,
    order: Values[str] = None,
    device: Any = None,
    decode: Values[str] = None,
    storage: Any = None,
    transforms: Any = None,
    val_transforms: Any = None,
    crop_size: int | None = None,
    demand: Any = None,
    step: Callable[..., object] | None = None,
    max_bytes: float | None = None,
    min_psnr_db: float | None = None,
    prefer: str | None = None,
    baseline: Any = None,
    model: Any = None,
    ranks: int = 1,
    scratch: PathLike = ".",
    sample_size: int | None = None,
    time_budget_s: float | None = None,
    scratch_budget_bytes: float | None = None,
    rounds: int = 3,
    window_s: float = 0.4,
    seed: int = 0,
    save: PathLike | None = None,
    progress: bool = True,
    on_progress: Callable[[SweepProgress], object] | None = None,
    start: bool = True,
) -> Study:
    """Measures every combination of the settings on a sample, and forecasts the whole dataset.

    The keywords up to `decode` are those of `loaders.write` and `loaders.Loader`, each a value or a
    list. With no storage setting given, a grid is chosen from the data and the crop size. Where
    there is a GPU, batches go to it, and decoding is tried on both sides. Ctrl-C or `Study.stop`
    ends it early, and gives the study so far.

    Args:
        source: Your torch DataLoader, from which the samples, the transforms and the batch size
            are taken, and which is the baseline. Or anything that `loaders.write` takes, with one
            image per sample. Of several splits, the training one is used.
        storage: The very ways of storing to try, as a list of dicts of `loaders.write`'s keywords,
            in place of every combination of the storage settings.
        transforms: The training transforms. The default is a random resized crop and a flip.
        val_transforms: For the exported config. The default is derived from `transforms`.
        crop_size: The size of the default crop: 224, or less for small images.
        demand, max_bytes, min_psnr_db, prefer: The goal, as in `Study.recommend`.
        step: Your training step, in place of `demand`. It takes a batch or its parts, and really
            runs, for about a second.
        baseline: Your present loader, to compare with. The default is torchvision's DataLoader.
        model: A classifier, whose predictions on stored images are compared with the originals'.
        ranks: The training processes that will share this host.
        scratch: A folder or URL on the storage where the dataset will live. Trial files go there.
        sample_size: By default up to 1,000 images, as the budgets allow.
        time_budget_s: The default grid aims for 90 s and may take 165. Yours has no limit.
        scratch_budget_bytes: By default 4 GB, or half of the free space.
        rounds: How often a configuration is screened, while time allows and the choice is open.
        window_s: The shortest time that a trial measures for.
        seed: Decides the sample and the order of the trials.
        save: A file that the study is saved to after every trial. Another study there is renamed.
        progress: Whether to show a progress bar.
        on_progress: A function that is given a SweepProgress after every trial, whenever the
            activity changes, and at the end. It runs in the sweep's thread, between trials.
        start: False only plans the study. `Study.plan` then has the cost, and `Study.resume`,
            which takes its own `progress` and `on_progress`, runs it.
    """
    arguments = locals()
    grid = checked_grid({name: arguments[name] for name in KNOBS})
    if storage is not None and (named := grid.keys() & WRITE_KNOBS):
        raise LoaderError(f"Give storage or {min(named)}, not both.")
    if transforms is not None and crop_size is not None:
        raise LoaderError("Give transforms or crop_size, not both.")
    if step is not None and demand is not None:
        raise LoaderError("Give step or demand, not both.")
    as_step(step, None)
    if baseline is not None:
        check_loader("baseline", baseline)
    check_on_progress(on_progress)
    goal = override_goal(
        Goal(), demand=demand, max_bytes=max_bytes, min_psnr_db=min_psnr_db, prefer=prefer
    )
    present = describe_dataloader(baseline) if is_dataloader(baseline) else None
    if job := examined(source, transforms):
        if baseline is not None or crop_size is not None:
            raise LoaderError("A DataLoader is its own baseline, and has its own crop_size.")
        source, transforms, baseline, present = job.source, job.transforms, job.loader, job.present
        grid.setdefault("batch_size", [job.batch_size])
        if not present.is_shuffled:
            grid.setdefault("order", ["sequential"])
        if progress and start:
            print(printable("\n".join(present.findings)), file=sys.stderr)
    request = Request(
        grid=grid,
        storage=None if storage is None else checked_storage(storage),
        transforms=transforms,
        val_transforms=val_transforms,
        crop_size=None if crop_size is None else checked_int("crop_size", crop_size, 1),
        goal=to_stored_goal(goal),
        baseline=baseline,
        present=present,
        ranks=checked_int("ranks", ranks, 1),
        scratch=as_location("scratch", scratch).absolute(),
        sample_size=None if sample_size is None else checked_int("sample_size", sample_size, 2),
        time_budget_s=_positive_or_none("time_budget_s", time_budget_s),
        scratch_budget_bytes=_positive_or_none("scratch_budget_bytes", scratch_budget_bytes),
        rounds=checked_int("rounds", rounds, 1, _MAX_ROUNDS),
        window_s=checked_positive("window_s", window_s),
        seed=checked_int("seed", seed, 0, MAX_SEED),
    )
    file = None if save is None else as_path("save", save)
    opened = open_training(source)
    if progress and start and not job:
        print(printable("\n".join(understood(opened))), file=sys.stderr)
    result, checked_transforms = plan_study(opened, request)
    inputs = SweepInputs(opened, checked_transforms, baseline, model, job and job.found_transform)
    if step is not None:
        take_demand_from_step(result, inputs, step)
    study = Study(result, inputs=inputs, file=file)
    if start:
        study.resume(progress=progress, on_progress=on_progress)
    return study


def _positive_or_none(setting: str, value: float | None) -> float | None:
    return None if value is None else checked_positive(setting, value)
