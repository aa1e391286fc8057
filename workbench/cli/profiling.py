"""The command `profile`."""

import json
import sys
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import workbench as wb
from workbench.cli.options import (
    EXIT_CHECK_FAILED,
    Config,
    Data,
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
    data: Data,
    config: Config = None,
    step_ms: Annotated[float | None, Option(help="The time of a training step.")] = None,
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
    from loaders import Loader
    from loaders.errors import checked_float
    from workbench.api.profile import default_loader
    from workbench.measuring.data.splits import open_training

    min_rate = checked_float("--min-rate", min_rate or 0, 0)
    crop_size = loader_settings.pop("crop_size")
    source = open_training(data, **source_options)
    if config:
        loader = Loader.from_config(config, source, **loader_settings)
    else:
        loader = default_loader(source, crop_size, **loader_settings)
    result = wb.profile(
        loader, step_ms=step_ms, cache=cache, seconds=seconds, flame_graph=flame_graph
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
