"""`tune` and `report`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import workbench as wb
from workbench.cli.options import INTERRUPTED, Data, Quiet, given, size_bytes, takes_source_options

Demand = Annotated[float | None, Option(help="The img/s that one rank's trainer can take.")]
MaxSize = Annotated[str | None, Option(help="A limit on the dataset's size, such as 80GB.")]
MinPsnr = Annotated[float | None, Option(help="The fidelity floor.")]
Private = Annotated[bool, Option("--private", help="Leave pictures and names out of the report.")]
List = Annotated[str | None, Option(metavar="A,B,...", help="The values to try.")]


@takes_source_options
def tune(
    source_options: dict[str, Any],
    source: Data,
    out: Annotated[Path, Option(help="The folder for study.json, report.html and loader.toml.")],
    demand: Demand = None,
    max_size: MaxSize = None,
    min_psnr_db: MinPsnr = None,
    crop_size: Annotated[int | None, Option(help="Of the default random crop.")] = None,
    config: Annotated[
        Path | None, Option(help="A loader.toml whose transforms and batch size to use.")
    ] = None,
    batch_size: List = None,
    write_mode: List = None,
    jpeg_quality: List = None,
    max_resolution: List = None,
    max_short_side: List = None,
    compress_probability: List = None,
    smart_threshold: List = None,
    restart_markers: List = None,
    jpeg_optimize: List = None,
    num_workers: List = None,
    read_concurrency: List = None,
    batches_ahead: List = None,
    order: List = None,
    device: List = None,
    decode: List = None,
    ranks: Annotated[int | None, Option(help="Training processes per host.")] = None,
    scratch: Annotated[
        str | None, Option(help="Where the dataset will live: a folder or URL. Default: --out.")
    ] = None,
    scratch_budget: Annotated[
        str | None, Option(help="The most for trial files, such as 2GB.")
    ] = None,
    time_budget_s: float | None = None,
    sample_size: int | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the study in --out, as it was planned.")
    ] = False,
    private: Private = False,
    quiet: Quiet = False,
) -> None:
    """Try storage and loader settings on a sample, and recommend one."""
    from loaders.config import read_config
    from loaders.storage import as_path
    from workbench.api.saving import claimed
    from workbench.measuring.data.splits import open_training
    from workbench.tuning.grid import parse_values

    saved = as_path("--out", out) / "study.json"
    recipe: dict[str, Any] = {}
    if config and not resume:
        tuned = read_config(config)
        recipe = {"transforms": tuned.train.transforms, "val_transforms": tuned.val.transforms}
        recipe["batch_size"] = tuned.train.batch_size
    lists = given(
        batch_size=batch_size,
        write_mode=write_mode,
        jpeg_quality=jpeg_quality,
        max_resolution=max_resolution,
        max_short_side=max_short_side,
        compress_probability=compress_probability,
        smart_threshold=smart_threshold,
        restart_markers=restart_markers,
        jpeg_optimize=jpeg_optimize,
        num_workers=num_workers,
        read_concurrency=read_concurrency,
        batches_ahead=batches_ahead,
        order=order,
        device=device,
        decode=decode,
    )
    recipe |= {name: parse_values(name, text) for name, text in lists.items()}
    options = given(
        demand=demand,
        max_bytes=size_bytes(max_size),
        min_psnr_db=min_psnr_db,
        crop_size=crop_size,
        ranks=ranks,
        scratch_budget_bytes=size_bytes(scratch_budget),
        time_budget_s=time_budget_s,
        sample_size=sample_size,
        rounds=rounds,
        seed=seed,
    )
    with claimed(saved):  # Until the report and the config are written too.
        if resume:
            study = _open(saved, wb.Study)
            study.resume(open_training(source, **source_options), save=saved, progress=not quiet)
        else:
            _check_is_not_unfinished(saved)
            study = wb.sweep(
                open_training(source, **source_options),
                scratch=scratch or out,
                save=saved,
                progress=not quiet,
                **recipe | options,
            )
        _export(study, saved, private)


def _check_is_not_unfinished(saved: Path) -> None:
    from loaders import LoaderError
    from workbench.api.opening import open_saved

    earlier = open_saved(saved) if saved.exists() else None
    if (
        isinstance(earlier, wb.Study)
        and earlier._result.status == "unfinished"
        and earlier._result.trials
    ):
        raise LoaderError(
            f"{saved} is an unfinished study. Add --resume, or delete it to start again."
        )


def _export(study: Any, saved: Path, private: bool) -> None:
    """Writes the report and the config beside the study, unless they are an earlier study's."""
    file = study._run and study._run.file
    is_earlier_study_there = file and file.holds_earlier_study
    if is_earlier_study_there:
        print(f"No trial gave a result, so {saved} is still the earlier study.")
    if study._result.status == "unfinished":
        if not is_earlier_study_there:
            print(
                f"To go on, run the same command with --resume. The trials so far are in {saved}."
            )
        raise typer.Exit(INTERRUPTED)
    page = saved.with_name("report.html")
    if not is_earlier_study_there:
        study.report(page, private=private)
    recommendation = study.recommend()
    exported = recommendation.export(saved.with_name("loader.toml"))
    print(f"\n{recommendation}\n\nReport: {page}\nConfig: {exported}\nStudy:  {saved}")


def report(
    saved: Annotated[Path, Argument(metavar="STUDY", help="A saved study or profile.")],
    out: Annotated[Path | None, Option(help="Default: report.html beside the study.")] = None,
    demand: Demand = None,
    max_size: MaxSize = None,
    min_psnr_db: MinPsnr = None,
    export: Annotated[Path | None, Option(help="Also write this choice as a loader.toml.")] = None,
    private: Private = False,
) -> None:
    """Write the HTML report of a saved study, perhaps for another goal."""
    from loaders import LoaderError
    from loaders.storage import is_same

    goal = given(demand=demand, max_bytes=size_bytes(max_size), min_psnr_db=min_psnr_db)
    out = out or saved.with_name("report.html")
    if any(path and is_same(path, saved) for path in (out, export)):
        raise LoaderError(f"{saved} would be overwritten. Write to another path.")
    opened = _open(saved, wb.Study) if goal or export or private else wb.load(saved)
    if isinstance(opened, wb.Profile):
        print(f"{opened}\n\nReport: {opened.report(out)}")
        return
    recommendation = opened.recommend(**goal)
    print(f"{recommendation}\n\nReport: {recommendation.report(out, private=private)}")
    if export:
        print(f"Config: {recommendation.export(export)}")


def _open(path: Path, kind: type) -> Any:
    from loaders import LoaderError

    if not isinstance(opened := wb.load(path), kind):
        raise LoaderError(f"{path} is not a saved {kind.__name__.lower()}.")
    return opened
