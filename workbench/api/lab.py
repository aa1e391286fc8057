"""Opening the notebooks in JupyterLab."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from loaders.storage import reporting_os_errors
from workbench.api.samples import bundled_folder


def copy_notebooks(folder: Path) -> list[Path]:
    """Copies the notebooks into a folder, and gives their paths. One that is there is kept."""
    with reporting_os_errors("copy the notebooks to", folder):
        folder.mkdir(parents=True, exist_ok=True)
        originals = sorted(bundled_folder("notebooks").glob("*.ipynb"))
        for original in originals:
            if not (folder / original.name).exists():
                shutil.copyfile(original, folder / original.name)
    return [folder / original.name for original in originals]


def open_lab(folder: Path, jupyter_options: Sequence[str]) -> None:
    """Replaces this process with JupyterLab, with the first notebook open."""
    first = copy_notebooks(folder)[0]
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", str(first), *jupyter_options])
