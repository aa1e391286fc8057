"""Telling the user how far some work on samples has come."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from tqdm import tqdm

Progress = bool | Callable[[int, int], None]


@contextlib.contextmanager
def counting(progress: Progress, doing: str, total: int | None) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each sample."""
    if callable(progress):
        done = itertools.count(1)
        yield lambda: progress(count := next(done), total or count)
    else:
        with tqdm(desc=doing, total=total, unit="img", disable=not progress) as bar:
            yield bar.update
