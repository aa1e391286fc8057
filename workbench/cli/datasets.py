"""The commands `write`, `join`, `inspect` and `verify`."""

import json
from inspect import Parameter
from typing import Annotated, Any

import typer
from typer import Argument, Option

from workbench.cli.options import (
    EXIT_CHECK_FAILED,
    Config,
    Data,
    Json,
    OptionGroup,
    Quiet,
    SourceOptions,
    option,
    size_bytes,
    without_none,
)

_MAX_CLASSES_LISTED = 10


def _storage_options() -> list[Parameter]:
    from loaders.settings import WRITE_KNOBS

    return [option(name, knob.value_type, help=knob.help) for name, knob in WRITE_KNOBS.items()]


def write(
    *,
    source: Data,
    out: Annotated[str, Argument(help="The record file, or the folder of shards. Or a URL.")],
    config: Config = None,
    storage_settings: Annotated[dict[str, Any], OptionGroup(_storage_options)],
    on_error: Annotated[str, Option(help="raise, or skip to leave out bad images.")] = "raise",
    num_workers: int | None = None,
    shard_samples: Annotated[int | None, Option(help="Write shards of so many samples.")] = None,
    shard_size: Annotated[str | None, Option(help="Or of about this size, such as 1GB.")] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Write the shards on this Ray cluster.")
    ] = None,
    quiet: Quiet = False,
    source_options: SourceOptions,
) -> None:
    """Convert images to a record file, or to shards. An interrupted write of shards resumes."""
    import loaders
    from loaders.config import read_config

    if config:
        tuned = read_config(config).write
        if tuned is None:
            raise loaders.LoaderError(f"{config} has no [write] table: it loads the data as it is.")
        storage_settings = vars(tuned) | storage_settings
    summary = loaders.write(
        loaders.Dataset(source, **source_options),
        out,
        on_error=on_error,
        num_workers=num_workers,
        shard_samples=shard_samples,
        shard_bytes=size_bytes(shard_size),
        ray=ray,
        progress=not quiet,
        **storage_settings,
    )
    for name, reason in summary.skipped:
        print(f"Skipped {name}: {reason}.")
    print(summary)


def join(
    datasets: Annotated[list[str], Argument(help="Record files, or folders of shards.")],
    out: Annotated[str, Option(help="The folder to make, or one of the datasets to add to.")],
) -> None:
    """Make one dataset of several, without encoding again."""
    import loaders

    print(loaders.join(datasets, out))


def inspect(*, data: Data, as_json: Json = False, source_options: SourceOptions) -> None:
    """Show what a dataset holds."""
    from loaders import Dataset
    from workbench.api.inspection import describe

    facts = describe(Dataset(data, **source_options))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    classes = facts["classes"] or []
    if len(classes) > _MAX_CLASSES_LISTED:
        facts["classes"] = f"{len(classes):,}, from {classes[0]!r} to {classes[-1]!r}"
    for name, value in without_none(**facts).items():
        text = f"{value:,}" if isinstance(value, int) else value
        print(f"{name:<22} {text}")


def verify(*, data: Data, quiet: Quiet = False, source_options: SourceOptions) -> None:
    """Check and decode every sample, and name each one that is damaged."""
    from loaders import Dataset
    from workbench.api.inspection import find_damage

    problems = find_damage(Dataset(data, **source_options), progress=not quiet)
    print("\n".join(problems) or "Every sample is whole.")
    raise typer.Exit(EXIT_CHECK_FAILED if problems else 0)
