"""`write`, `join`, `inspect` and `verify`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from workbench.cli.options import (
    MISSED,
    Data,
    Json,
    Quiet,
    given,
    size_bytes,
    takes_source_options,
)


@takes_source_options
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
    settings = settings | given(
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
        shard_bytes=size_bytes(shard_size),
        ray=ray,
        progress=not quiet,
        **settings,
    )
    print(*(f"Skipped {name}: {reason}." for name, reason in summary.skipped), summary, sep="\n")


def join(
    datasets: Annotated[list[str], Argument(help="Record files, or folders of shards.")],
    out: Annotated[str, Option(help="The folder to make, or one of the datasets to add to.")],
) -> None:
    """Make one dataset of several, without encoding again."""
    import loaders

    print(loaders.join(datasets, out))


@takes_source_options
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
    for name, value in given(**facts).items():
        print(f"{name:<15} {value:,}" if isinstance(value, int) else f"{name:<15} {value}")


@takes_source_options
def verify(source_options: dict[str, Any], data: Data, quiet: Quiet = False) -> None:
    """Check and decode every sample, and name each one that is damaged."""
    from loaders import Dataset
    from workbench.api.inspection import find_damage

    problems = find_damage(Dataset(data, **source_options), progress=not quiet)
    print(*problems or ["Every sample is whole."], sep="\n")
    raise typer.Exit(MISSED if problems else 0)
