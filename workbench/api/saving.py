"""Writing into an output folder without losing what is there."""

import contextlib
import fcntl
import itertools
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from loaders import LoaderError
from loaders.storage import reporting_os_errors, write_text
from workbench.results.base import open_document
from workbench.results.study import StudyResult
from workbench.tuning import choice
from workbench.tuning.forecast import Forecaster, Scenario
from workbench.views.export import is_unedited

_claims: set[tuple[int, Path]] = set()
"""Each claimed file, with the thread that may claim it again."""


def move_aside(*paths: Path) -> list[Path]:
    """Renames those that exist with the first number that is free for all, as in study-1.json."""

    def numbered(path: Path, number: int) -> Path:
        return path.with_stem(f"{path.stem}-{number}")

    number = next(
        n for n in itertools.count(1) if not any(os.path.lexists(numbered(p, n)) for p in paths)
    )
    moved = []
    for path in filter(os.path.lexists, paths):
        with reporting_os_errors("rename", path):
            moved.append(path.rename(numbered(path, number)))
    return moved


def holds_edits(config: Path) -> bool:
    """Whether replacing this loader.toml could lose something of the user's."""
    with reporting_os_errors("read", config):
        content = config.read_bytes() if config.is_file() else b""
    return bool(content) and not is_unedited(content)


def write_config(path: Path, text: str) -> Path | None:
    """Writes a loader.toml. A file there that the user has edited is kept, at the path returned."""
    kept = move_aside(path.resolve())[0] if holds_edits(path) else None
    write_text(path, text)
    return kept


@contextlib.contextmanager
def claimed(study_path: Path) -> Iterator[None]:
    """Keeps other sweeps, in any process, from saving to this file. A kill ends the claim too."""
    study_path = Path(os.path.realpath(study_path))
    if (claim := (threading.get_ident(), study_path)) in _claims:
        yield
        return
    lock_path = study_path.with_name(f".{study_path.name}.lock")
    descriptor = _locked(lock_path, study_path)
    _claims.add(claim)
    try:
        yield
    finally:
        _claims.remove(claim)
        with contextlib.suppress(OSError):
            lock_path.unlink()
        os.close(descriptor)


def _locked(lock_path: Path, study_path: Path) -> int:
    while True:
        with reporting_os_errors("write", study_path):
            with contextlib.suppress(FileExistsError):  # Opening then says that it is no folder.
                lock_path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise LoaderError(
                f"Another sweep is running, and saves to {study_path}. Wait for it, or choose "
                "another folder. Two sweeps on one machine also spoil each other's timings."
            ) from None
        except OSError:  # Some shares have no locks.
            return descriptor
        if os.fstat(descriptor).st_nlink:  # Else its last holder has just deleted it.
            return descriptor
        os.close(descriptor)


def has_results(study: StudyResult) -> bool:
    return bool(choice.usable(study, Forecaster(study).rows(Scenario())))


class StudyFile:
    """Where a running sweep saves. Another study there stays until this one has a result."""

    def __init__(self, path: Path, study: StudyResult) -> None:
        self._path, self._study = path, study
        self.holds_earlier_study = _holds_other_work(path, study)
        self.earlier: Path | None = None
        """Where the study that was here before has been moved to."""

    def save(self) -> None:
        if self.holds_earlier_study:
            if not has_results(self._study):
                return
            self.earlier = next(iter(move_aside(self._path.resolve())), None)
            self.holds_earlier_study = False
        self._study.save(self._path)


def _holds_other_work(path: Path, study: StudyResult) -> bool:
    if not (path.is_file() and path.stat().st_size):
        return False
    try:
        there = open_document(path, {"study": StudyResult})
    except LoaderError:
        return True
    return there.trials != study.trials[: len(there.trials)]
