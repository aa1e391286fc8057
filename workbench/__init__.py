"""Profile an image loader, tune how the data is stored and loaded, and export the result."""

import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.api.goal import Goal
    from workbench.api.opening import load
    from workbench.api.profile import Profile, profile
    from workbench.api.recommendation import Recommendation
    from workbench.api.samples import sample_data
    from workbench.api.study import Study, SweepProgress
    from workbench.api.sweep import sweep
    from workbench.api.watching import watch
    from workbench.measuring.dataloaders.examining import samples_of
    from workbench.widgets.workbench import Workbench

__all__ = [
    "Goal",
    "Profile",
    "Recommendation",
    "Study",
    "SweepProgress",
    "Workbench",
    "load",
    "profile",
    "sample_data",
    "samples_of",
    "sweep",
    "watch",
]

# Each name is imported on first use, so that trial processes and `--help` load no plotting library.
_MODULE_OF = {
    "Goal": "api.goal",
    "Profile": "api.profile",
    "Recommendation": "api.recommendation",
    "Study": "api.study",
    "SweepProgress": "api.study",
    "Workbench": "widgets.workbench",
    "load": "api.opening",
    "profile": "api.profile",
    "sample_data": "api.samples",
    "samples_of": "measuring.dataloaders.examining",
    "sweep": "api.sweep",
    "watch": "api.watching",
}


def _check_that_loaders_is_ours() -> None:
    """Explains the failure if a user's own loaders.py hides the package."""
    spec = importlib.util.find_spec("loaders")
    if spec is None or spec.origin is None:
        return
    if not os.path.exists(f"{os.path.dirname(spec.origin)}/introspection.py"):
        raise ImportError(
            f"{spec.origin} hides the package `loaders` that the workbench needs. Rename it."
        )


_check_that_loaders_is_ours()
if sys.platform == "win32":
    importlib.import_module("loaders")  # It says what to do.


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"workbench.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
