"""The command `profile`."""

import json
import sys
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import workbench as wb
from workbench.cli.objects import load_object, open_data
from workbench.cli.options import (
    EXIT_CHECK_FAILED,
    Config,
    DataOrLoader,
    Json,
    OptionGroup,
    SourceOptions,
    option,
)


def _loader_options() -> list[Parameter]:
    from loaders.settings import LOAD_KNOBS
    from workbench.results.study import USUAL_CROP

    crop_help = "The size of the random crop, if there is no config."
    knobs = sorted(LOAD_KNOBS.values(), key=lambda knob: knob.section != "job")
    return [
        option("crop_size", int, default=USUAL_CROP, help=crop_help),
        *(option(knob.name, knob.value_type, help=knob.help) for knob in knobs),
    ]


def profile(
    *,
    data: DataOrLoader,
    config: Config = None,
    step_ms: Annotated[float | None, Option(help="The time of a training step.")] = None,
    step: Annotated[
        str | None, Option(metavar="FILE:NAME", help="Your training step, such as train.py:step.")
    ] = None,
    transforms: Annotated[
        str | None, Option(metavar="FILE:NAME", help="Your transforms, such as train.py:augment.")
    ] = None,
    cache: Annotated[str, Option(help="warm or cold.")] = "warm",
    seconds: float = 5.0,
    loader_settings: Annotated[dict[str, Any], OptionGroup(_loader_options)],
    min_rate: Annotated[float | None, Option(help="Exit with 1 below this many img/s.")] = None,
    flame_graph: Annotated[bool, Option("--flame-graph", help="Add one, by py-spy.")] = False,
    save: Annotated[Path | None, Option(help="Write the profile as JSON.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report.")] = None,
    trace: Annotated[Path | None, Option(help="Write a trace for Perfetto.")] = None,
    as_json: Json = False,
    source_options: SourceOptions,
) -> None:
    """Say why a trainer would wait for this data."""
    from loaders.errors import checked_float

    min_rate = checked_float("--min-rate", min_rate or 0, 0)
    if transforms:
        loader_settings["transforms"] = load_object("--transforms", transforms)
    result = wb.profile(
        _loader_of(open_data(data, source_options), config, loader_settings),
        step=load_object("--step", step) if step else None,
        step_ms=step_ms,
        cache=cache,
        seconds=seconds,
        flame_graph=flame_graph,
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
    if save:
        result.save(save)
    if report:
        result.report(report)
    if trace:
        result.export_trace(trace)
    if result.images_per_s < min_rate:
        print(
            f"Too slow: {result.images_per_s:,.0f} img/s is below --min-rate {min_rate:,.0f}.",
            file=sys.stderr,
        )
        raise typer.Exit(EXIT_CHECK_FAILED)


def _loader_of(source: Any, config: Path | None, settings: dict[str, Any]) -> Any:
    from loaders import Loader, LoaderError
    from workbench.api.profile import default_loader
    from workbench.measuring.dataloaders.examining import is_dataloader

    crop_size = settings.pop("crop_size")
    if is_dataloader(source):
        if config or settings:
            raise LoaderError("A DataLoader is profiled as it is, so it takes no loader settings.")
        return source
    if config:
        return Loader.from_config(config, source, **settings)
    return default_loader(source, crop_size, **settings)
