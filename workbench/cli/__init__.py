"""The `workbench` command. Each subcommand is a call of the Python API.

`workbench --help` must not wait for torch. So imports are inside the commands, and a command's
options, some of which come from `loaders.settings`, are made only when that command is chosen.
"""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from workbench.cli.datasets import inspect, join, verify, write
from workbench.cli.options import EXIT_BAD_INPUT, expand_option_groups
from workbench.cli.profiling import profile
from workbench.cli.tuning import accuracy, report, tune


def lab(
    context: typer.Context,
    folder: Annotated[Path, Option(help="Missing notebooks are copied here.")] = Path("notebooks"),
) -> None:
    """Open the workbench in JupyterLab. Other options go to JupyterLab."""
    from workbench.api.lab import open_lab

    open_lab(folder, context.args)


_COMMANDS: dict[str, Any] = {
    command.__name__: command
    for command in (tune, write, join, profile, report, accuracy, inspect, verify, lab)
}
_TAKES_ANY_OPTION = {"allow_extra_args": True, "ignore_unknown_options": True}


def build_command(name: str) -> Any:
    """Makes the click command of this name, with all of its options."""
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    register = single.command(name, context_settings=_TAKES_ANY_OPTION if name == "lab" else None)
    register(expand_option_groups(_COMMANDS[name]))
    return typer.main.get_command(single)


class _LazyCommands(TyperGroup):
    """Lists placeholders in the help, and swaps the chosen one for the real command."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, build_command(name) if name else None, rest


app = typer.Typer(
    cls=_LazyCommands,
    help="Store images so that they load fast, and find the settings that suit your machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name, _command in _COMMANDS.items():
    app.command(_name, help=_command.__doc__)(lambda: None)


def main() -> None:
    """Runs the command line. A LoaderError is printed without a traceback."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="workbench")
    except Exception as error:
        from loaders import LoaderError

        if not isinstance(error, LoaderError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
