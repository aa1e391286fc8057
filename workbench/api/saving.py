"""Writing into an output folder without losing what is there."""

import contextlib
import fcntl
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from loaders import LoaderError
from loaders.storage import reporting_os_errors, write_text
from workbench.api.summaries import has_results
from workbench.results.base import open_document
from workbench.results.study import StudyResult
from workbench.views.export import is_unedited

STUDY_NAME = "study.json"
CONFIG_NAME = "loader.toml"
REPORT_NAME = "report.html"

_claims: set[tuple[int, Path]] = set()
"""Each claimed file, with the thread that may claim it again."""


def move_aside(*paths: Path) -> list[Path]:
    """Renames those paths that exist, as study.json to study-1.json, and gives their new names.

    They all get the same number, which is the first that is free for every one of them.
    """

    def with_number(path: Path, number: int) -> Path:
        return path.with_stem(f"{path.stem}-{number}")

    number = 1
    while any(os.path.lexists(with_number(path, number)) for path in paths):
        number += 1
    moved = []
    for path in filter(os.path.lexists, paths):
        with reporting_os_errors("rename", path):
            moved.append(path.rename(with_number(path, number)))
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
def claim_study_file(study_path: Path) -> Iterator[None]:
    """Keeps other sweeps, in any process, from saving to this file. A kill ends the claim too."""
    study_path = Path(os.path.realpath(study_path))
    claim = (threading.get_ident(), study_path)
    if claim in _claims:
        yield
        return
    lock_path = study_path.with_name(f".{study_path.name}.lock")
    descriptor = _open_and_lock(lock_path, study_path)
    _claims.add(claim)
    try:
        yield
    finally:
        _claims.remove(claim)
        with contextlib.suppress(OSError):
            lock_path.unlink()
        os.close(descriptor)


def _open_and_lock(lock_path: Path, study_path: Path) -> int:
    """Gives a descriptor that holds the lock file, or raises if another sweep holds it."""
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
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)  # The last holder has just deleted this file, so make a new one.


def holds_other_work(path: Path, study: StudyResult) -> bool:
    """Whether the file holds anything but this study, as it is or as it was earlier."""
    if not (path.is_file() and path.stat().st_size):
        return False
    try:
        saved = open_document(path, {"study": StudyResult})
    except LoaderError:
        return True
    return saved.trials != study.trials[: len(saved.trials)]


class StudySaver:
    """Saves a study while its sweep runs. With no path, it does nothing.

    Another study in the file stays there until this one has a result, and is then renamed.
    """

    def __init__(self, path: Path | None, study: StudyResult) -> None:
        self._path = path
        self._study = study
        self._is_file_occupied = False
        self.earlier_study: Path | None = None
        """Where the study that was in the file has been moved to."""
        self.error: str | None = None
        """Why the latest save failed, if it did."""

    @contextlib.contextmanager
    def claiming_file(self) -> Iterator[None]:
        """Keeps other sweeps from the file, and makes the first save, which must succeed."""
        if self._path is None:
            yield
            return
        with claim_study_file(self._path):
            self._is_file_occupied = holds_other_work(self._path, self._study)
            self._save()
            yield

    def try_to_save(self) -> None:
        """Saves, and only notes a failure, so that a disk that fills up loses no trial."""
        try:
            self._save()
        except LoaderError as error:
            self.error = f"{error} The latest trials are only in memory: use Study.save."
        else:
            self.error = None

    def _save(self) -> None:
        if self._path is None:
            return
        if self._is_file_occupied:
            if not has_results(self._study):
                return
            moved = move_aside(self._path.resolve())
            self.earlier_study = moved[0] if moved else None
            self._is_file_occupied = False
        self._study.save(self._path)
