"""`profile`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import workbench as wb
from workbench.cli.options import MISSED, Data, Json, given, takes_source_options


@takes_source_options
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
    from workbench.measuring.data.splits import open_training

    wanted = checked_float("--min-rate", min_rate or 0, 0)
    settings = given(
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
        raise typer.Exit(MISSED)
