"""Telling the user how many samples are done, by a progress bar or by their own function."""

import contextlib
from collections.abc import Callable, Iterator

from loaders.progress import progress_bar

ProgressCallback = bool | Callable[[int, int], None]
"""Whether to show a progress bar, or a function of (done, total) to call instead."""


@contextlib.contextmanager
def reporting_progress(
    progress: ProgressCallback, doing: str, total: int | None
) -> Iterator[Callable[..., object]]:
    """Yields a function to call after each sample, or with a number of finished samples.

    `doing` labels the bar. If the total is not known, a function is told the count so far instead.
    """
    if not callable(progress):
        with progress_bar(desc=doing, total=total, unit="img", disable=not progress) as bar:
            yield bar.update
        return

    done = 0

    def advance(samples: int = 1) -> None:
        nonlocal done
        done += samples
        progress(done, total or done)

    yield advance
