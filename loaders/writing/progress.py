"""Telling the user how far some work on samples has come."""

import contextlib
from collections.abc import Callable, Iterator

from tqdm import tqdm

ProgressCallback = bool | Callable[[int, int], None]


@contextlib.contextmanager
def reporting_progress(
    progress: ProgressCallback, doing: str, total: int | None
) -> Iterator[Callable[..., object]]:
    """Gives a function to call after each sample, or with a number of them."""
    done = 0

    def tell(samples: int = 1) -> None:
        nonlocal done
        done += samples
        progress(done, total or done)  # type: ignore[operator]

    with tqdm(
        desc=doing, total=total, unit="img", disable=callable(progress) or not progress
    ) as bar:
        yield tell if callable(progress) else bar.update
