"""A record format for image datasets, and a fast loader for it."""

import sys

if sys.platform == "win32":
    raise ImportError(
        "loader-workbench does not run on Windows itself. Install it in WSL2, which gives Windows "
        "a Linux with GPU support: run `wsl --install`, and keep the data on the Linux side."
    )

from loaders import fields, transforms
from loaders.dataset import Dataset, Table
from loaders.errors import LoaderError, LoaderWarning
from loaders.loading.loader import Loader
from loaders.loading.single import transform
from loaders.old_pickles import register_old_modules
from loaders.writing.conversion import WriteSummary
from loaders.writing.join import join
from loaders.writing.write import write

__all__ = [
    "Dataset",
    "Loader",
    "LoaderError",
    "LoaderWarning",
    "Table",
    "WriteSummary",
    "fields",
    "join",
    "transform",
    "transforms",
    "write",
]

register_old_modules()
