"""The `workbench` command. Each subcommand is a call of the Python API.

Imports are inside the commands, so that `--help` does not wait for torch.
"""

import functools
import inspect as inspection
import json
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import workbench as wb

app = typer.Typer(
    help="Store images so that they load fast, and find the settings that suit your machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_MISSED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
Data = Annotated[
    str, Argument(help="A folder, a record file, a table, or shards such as 'a-*.tar'. Or a URL.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress bar.")]
Demand = Annotated[float | None, Option(help="The img/s that the trainer can take.")]
MaxSize = Annotated[str | None, Option(help="A limit on the dataset's size, such as 80GB.")]
MinPsnr = Annotated[float | None, Option(help="The fidelity floor.")]
Private = Annotated[bool, Option("--private", help="Leave pictures and names out of the report.")]
List = Annotated[str | None, Option(metavar="A,B,...", help="The values to try.")]


def _size_bytes(text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", text.strip().lower())):
        raise typer.BadParameter(f"{text!r} is not a size, such as 80GB.")
    return float(found[1]) * float(1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


_SOURCE_OPTIONS: dict[str, tuple[Any, str]] = {
    "split": (str, "Which to take, such as val."),
    "root": (str, "The folder or archive of a table's images."),
    "image": (str, "The image's column or key."),
    "label": (list[str], "The label's column or key. Repeat it for several, or give none."),
    "name": (str, "The column or key of the sample's name."),
    "extra": (list[str], "Another column or key to take."),
    "label_type": (str, "class, multi, int, float or text."),
    "label_offset": (int, "Added to the labels, such as -1."),
    "classes": (str, "The training data, whose classes to use."),
    "class_order": (str, "text or numeric, for classes that are numbers."),
    "encoding": (str, "That of a table's file."),
    "upright": (bool, "Whether to apply EXIF orientation. Default: yes."),
}


def _source_command(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of Dataset. The command gets them as `source_options`."""
    added = [
        inspection.Parameter(
            name,
            inspection.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=text)],
        )
        for name, (kind, text) in _SOURCE_OPTIONS.items()
    ]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = _given(**{name: arguments.pop(name) for name in _SOURCE_OPTIONS})
        if options.get("label") == ["none"]:
            options["label"] = False
        command(source_options=options, **arguments)

    own = [
        p for p in inspection.signature(command).parameters.values() if p.name != "source_options"
    ]
    run.__signature__ = inspection.Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return app.command()(run)


@_source_command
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
    from loaders import LoaderError
    from loaders.config import read_config
    from workbench.measuring.splits import open_training
    from workbench.tuning.grid import parse_values

    saved = out / "study.json"
    if resume:
        study = _open(saved, wb.Study).resume(
            open_training(source, **source_options), save=saved, progress=not quiet
        )
    elif (
        saved.exists()
        and (old := _open(saved, wb.Study)._result).status == "unfinished"
        and old.trials
    ):
        raise LoaderError(
            f"{saved} is an unfinished study. Add --resume, or delete it to start again."
        )
    else:
        recipe: dict[str, Any] = {}
        if config:
            tuned = read_config(config)
            recipe = {"transforms": tuned.train.transforms, "val_transforms": tuned.val.transforms}
            recipe["batch_size"] = tuned.train.batch_size
        lists = _given(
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
        options = _given(
            demand=demand,
            max_bytes=_size_bytes(max_size),
            min_psnr_db=min_psnr_db,
            crop_size=crop_size,
            ranks=ranks,
            scratch_budget_bytes=_size_bytes(scratch_budget),
            time_budget_s=time_budget_s,
            sample_size=sample_size,
            rounds=rounds,
            seed=seed,
        )
        study = wb.sweep(
            open_training(source, **source_options),
            scratch=scratch or out,
            save=saved,
            progress=not quiet,
            **recipe | options,
        )
    if study._result.status == "unfinished":
        print(f"To go on, run the same command with --resume. The trials so far are in {saved}.")
        raise typer.Exit(_INTERRUPTED)
    page = study.report(out / "report.html", private=private)
    recommendation = study.recommend()
    exported = recommendation.export(out / "loader.toml")
    print(f"\n{recommendation}\n\nReport: {page}\nConfig: {exported}\nStudy:  {saved}")


@_source_command
def write(
    source_options: dict[str, Any],
    source: Data,
    out: Annotated[str, Argument(help="The record file, or the folder of shards. Or a URL.")],
    config: Annotated[Path | None, Option(help="A loader.toml. Other options override it.")] = None,
    write_mode: Annotated[
        str | None, Option(help="jpg, raw, smart, proportion or original.")
    ] = None,
    jpeg_quality: int | None = None,
    max_resolution: Annotated[int | None, Option(help="A cap on the longer side.")] = None,
    max_short_side: Annotated[int | None, Option(help="A cap on the shorter side.")] = None,
    compress_probability: float | None = None,
    smart_threshold: int | None = None,
    restart_markers: Annotated[bool | None, Option(help="Add them in original mode.")] = None,
    jpeg_optimize: Annotated[bool | None, Option(help="Smaller, and slower to write.")] = None,
    on_error: Annotated[str, Option(help="raise, or skip to leave out bad images.")] = "raise",
    num_workers: int | None = None,
    shard_samples: Annotated[int | None, Option(help="Write shards of so many samples.")] = None,
    shard_size: Annotated[str | None, Option(help="Or of about this size, such as 1GB.")] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Write the shards on this Ray cluster.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Convert images to a record file, or to shards. An interrupted write of shards resumes."""
    import loaders
    from loaders.config import read_config

    settings: dict[str, Any] = {}
    if config:
        if (tuned := read_config(config).write) is None:
            raise loaders.LoaderError(f"{config} has no [write] table: it loads the data as it is.")
        settings = vars(tuned)
    settings = settings | _given(
        write_mode=write_mode,
        jpeg_quality=jpeg_quality,
        max_resolution=max_resolution,
        max_short_side=max_short_side,
        compress_probability=compress_probability,
        smart_threshold=smart_threshold,
        restart_markers=restart_markers,
        jpeg_optimize=jpeg_optimize,
        num_workers=num_workers,
    )
    summary = loaders.write(
        loaders.Dataset(source, **source_options),
        out,
        on_error=on_error,
        shard_samples=shard_samples,
        shard_bytes=_size_bytes(shard_size),
        ray=ray,
        progress=not quiet,
        **settings,
    )
    print(*(f"Skipped {name}: {reason}." for name, reason in summary.skipped), summary, sep="\n")


@app.command()
def join(
    datasets: Annotated[list[str], Argument(help="Record files, or folders of shards.")],
    out: Annotated[str, Option(help="The folder to make, or one of the datasets to add to.")],
) -> None:
    """Make one dataset of several, without encoding again."""
    import loaders

    print(loaders.join(datasets, out))


@_source_command
def profile(
    source_options: dict[str, Any],
    data: Data,
    config: Annotated[Path | None, Option(help="A loader.toml. Other options override it.")] = None,
    step_ms: Annotated[float | None, Option(help="The time of a training step.")] = None,
    cache: Annotated[str, Option(help="warm or cold.")] = "warm",
    seconds: float = 5.0,
    crop_size: Annotated[int, Option(help="Of the random crop, if there is no config.")] = 224,
    batch_size: int | None = None,
    num_workers: int | None = None,
    read_concurrency: int | None = None,
    order: Annotated[str | None, Option(help="sequential, random or quasi_random.")] = None,
    device: Annotated[str | None, Option(help="Such as cuda.")] = None,
    decode: Annotated[str | None, Option(help="cpu or gpu.")] = None,
    min_rate: Annotated[float | None, Option(help="Exit with 1 below this many img/s.")] = None,
    flame_graph: Annotated[bool, Option("--flame-graph", help="Add one, by py-spy.")] = False,
    save: Annotated[Path | None, Option(help="Write the profile as JSON.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report.")] = None,
    trace: Annotated[Path | None, Option(help="Write a trace for Perfetto.")] = None,
    as_json: Json = False,
) -> None:
    """Say why a trainer would wait for this data."""
    from loaders import Loader
    from loaders.errors import checked_float
    from workbench.api.profile import usual_loader
    from workbench.measuring.splits import open_training

    wanted = checked_float("--min-rate", min_rate or 0, 0)
    settings = _given(
        batch_size=batch_size,
        num_workers=num_workers,
        read_concurrency=read_concurrency,
        order=order,
        device=device,
        decode=decode,
    )
    opened = open_training(data, **source_options)
    loader = (
        Loader.from_config(config, opened, **settings)
        if config
        else usual_loader(opened, crop_size, **settings)
    )
    result = wb.profile(
        loader, step_ms=step_ms, cache=cache, seconds=seconds, flame_graph=flame_graph
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
    for path, keep in ((save, result.save), (report, result.report), (trace, result.export_trace)):
        if path:
            keep(path)
    if result.images_per_s < wanted:
        print(
            f"Too slow: {result.images_per_s:,.0f} img/s is below --min-rate {wanted:,.0f}.",
            file=sys.stderr,
        )
        raise typer.Exit(_MISSED)


@app.command()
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
    goal = _given(demand=demand, max_bytes=_size_bytes(max_size), min_psnr_db=min_psnr_db)
    out = out or saved.with_name("report.html")
    opened = _open(saved, wb.Study) if goal or export or private else wb.load(saved)
    if isinstance(opened, wb.Profile):
        print(f"{opened}\n\nReport: {opened.report(out)}")
        return
    recommendation = opened.recommend(**goal)
    print(f"{recommendation}\n\nReport: {recommendation.report(out, private=private)}")
    if export:
        print(f"Config: {recommendation.export(export)}")


@_source_command
def inspect(source_options: dict[str, Any], data: Data, as_json: Json = False) -> None:
    """Show what a dataset holds."""
    from loaders import Dataset
    from workbench.api.inspection import describe

    facts = describe(Dataset(data, **source_options))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    if len(classes := facts["classes"] or []) > 10:
        facts["classes"] = f"{len(classes):,}, from {classes[0]!r} to {classes[-1]!r}"
    for name, value in _given(**facts).items():
        print(f"{name:<15} {value:,}" if isinstance(value, int) else f"{name:<15} {value}")


@_source_command
def verify(source_options: dict[str, Any], data: Data, quiet: Quiet = False) -> None:
    """Check and decode every sample, and name each one that is damaged."""
    from loaders import Dataset
    from workbench.api.inspection import damage

    problems = damage(Dataset(data, **source_options), progress=not quiet)
    print(*problems or ["Every sample is whole."], sep="\n")
    raise typer.Exit(_MISSED if problems else 0)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[Path, Option(help="Missing notebooks are copied here.")] = Path("notebooks"),
) -> None:
    """Open the workbench in JupyterLab. Other options go to JupyterLab."""
    from workbench.api.lab import open_lab

    open_lab(folder, context.args)


def _open(path: Path, kind: type) -> Any:
    from loaders import LoaderError

    if not isinstance(opened := wb.load(path), kind):
        raise LoaderError(f"{path} is not a saved {kind.__name__.lower()}.")
    return opened


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="workbench")
    except Exception as error:
        from loaders import LoaderError

        if not isinstance(error, LoaderError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
