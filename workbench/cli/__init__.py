"""The `workbench` command. Each subcommand is a call of the Python API.

Imports are inside the commands, so that `--help` does not wait for torch.
"""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from workbench.cli.datasets import inspect, join, verify, write
from workbench.cli.options import BAD_INPUT
from workbench.cli.profiling import profile
from workbench.cli.tuning import report, tune

app = typer.Typer(
    help="Store images so that they load fast, and find the settings that suit your machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (tune, write, join, profile, report, inspect, verify):
    app.command()(command)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[Path, Option(help="Missing notebooks are copied here.")] = Path("notebooks"),
) -> None:
    """Open the workbench in JupyterLab. Other options go to JupyterLab."""
    from workbench.api.lab import open_lab

    open_lab(folder, context.args)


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
        sys.exit(BAD_INPUT)
