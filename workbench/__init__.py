"""Profile an image loader, tune how the data is stored and loaded, and export the result."""

import importlib.util
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.api.opening import load
    from workbench.api.profile import Profile, profile, watch
    from workbench.api.samples import sample_data
    from workbench.api.study import Recommendation, Study
    from workbench.api.sweep import sweep
    from workbench.widgets.workbench import Workbench

__all__ = [
    "Profile",
    "Recommendation",
    "Study",
    "Workbench",
    "load",
    "profile",
    "sample_data",
    "sweep",
    "watch",
]

# Imported on first use, so that trial processes and `--help` load no plotting library.
_HOMES = {
    "Profile": "api.profile",
    "Recommendation": "api.study",
    "Study": "api.study",
    "Workbench": "widgets.workbench",
    "load": "api.opening",
    "profile": "api.profile",
    "sample_data": "api.samples",
    "sweep": "api.sweep",
    "watch": "api.profile",
}


def _check_that_loaders_is_ours() -> None:
    spec = importlib.util.find_spec("loaders")
    if (
        spec
        and spec.origin
        and not os.path.exists(f"{os.path.dirname(spec.origin)}/records/layout.py")
    ):
        raise ImportError(
            f"{spec.origin} hides the package `loaders` that the workbench needs. Rename it."
        )


_check_that_loaders_is_ours()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
