"""What the benchmarks share.

Importing this must not import `loaders`, since a process may take that from another commit.
"""

import contextlib
import platform
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "e21d72c"


def image_files(folder: Path) -> list[Path]:
    from loaders.sources.listing import EXTENSIONS

    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in EXTENSIONS)
    if not files:
        raise SystemExit(f"There are no images in {folder}.")
    return files


def unpack_loaders(commit: str, tree: Path) -> None:
    """Puts the `loaders` package of a commit into the folder `tree`."""
    archive = subprocess.check_output(["git", "archive", commit, "loaders"], cwd=ROOT)
    tree.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)


@contextlib.contextmanager
def without_head_starts() -> Iterator[None]:
    """Keeps the Loaders that are made meanwhile from working on an epoch before it is timed."""
    from loaders import Loader

    usual = Loader.__init__

    def init(*arguments: Any, **keywords: Any) -> None:
        usual(*arguments, **keywords | {"head_start": False})

    with mock.patch.object(Loader, "__init__", init):
        yield


def warm(paths: Iterable[Path]) -> None:
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def machine() -> str:
    from loaders.cores import usable_cores

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{usable_cores()} cores of {names[0] if names else platform.machine()}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
