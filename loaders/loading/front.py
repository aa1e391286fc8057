"""What a front end, which speaks another library's API, adds to a Loader."""

from collections.abc import Callable
from typing import Any, NamedTuple

Change = Callable[[tuple[Any, ...]], tuple[Any, ...]]


class Front(NamedTuple):
    present: Change
    """Gives a batch the other library's form, in the caller's thread."""
    prepare: Change | None = None
    """Comes before that, and may run ahead in another thread."""
    host_fields: frozenset[str] = frozenset()
    """Those that are not sent to the loader's device. They come as NumPy arrays."""


def native(loader: Any) -> Any:
    """The Loader behind a front end, or else what was given."""
    return getattr(loader, "_native", loader)
