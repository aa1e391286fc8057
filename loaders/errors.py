"""What goes wrong for users, and the checks that word it."""

import contextlib
import difflib
import importlib
import inspect
import math
import os
import re
import warnings
from collections.abc import Collection, Iterable, Sized
from numbers import Integral, Real
from typing import Any

MAX_EPOCH_SAMPLES = 2**32
_BYTES_LITERAL = re.compile(r"""\bb(['"])(?:\\.|(?!\1)[^\\])*\1""")
_MAX_QUOTED_CHARACTERS = 400


class LoaderError(Exception):
    """A problem that the user can mend. The message names the file, sample or setting."""


class StorageError(LoaderError):
    """Storage did not answer. That says nothing of the data, so no sample is skipped for it."""


class MissingDecoderError(StorageError):
    """A format's library is not installed. As with an outage, no sample is at fault or skipped."""


class UnsupportedError(LoaderError, AttributeError):
    """A name that another library has and we lack. As an AttributeError, it lets `hasattr` work."""


class LoaderWarning(UserWarning):
    """Something that works, though probably not as the user meant."""


def warn(message: str) -> None:
    """Gives a LoaderWarning that points at the user's line, however deep it is called."""
    frame: Any = inspect.currentframe()
    package = os.path.dirname(__file__) + os.sep
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, LoaderWarning, stacklevel=level)


def format_names(names: Iterable[object], most: int = 8) -> str:
    """Lists the first few names in quotes, and says how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + more


def without_bytes(text: str) -> str:
    """Shortens another library's words for an error of ours, and drops any bytes they quote."""
    text = _BYTES_LITERAL.sub("<bytes>", text)
    return text if len(text) <= _MAX_QUOTED_CHARACTERS else f"{text[:_MAX_QUOTED_CHARACTERS]}..."


def import_optional(module: str, extra: str, purpose: str) -> Any:
    """Imports an optional library, or says which extra installs it and what it is needed for."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LoaderError(
            f"{purpose} needs {module.partition('.')[0]}, which the extra [{extra}] installs."
        ) from error


def did_you_mean(word: object, choices: Collection[str]) -> str:
    """A sentence that offers the nearest choice, or else all of them."""
    close = difflib.get_close_matches(str(word), list(choices), n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"The choices are {format_names(choices, 40)}."


def check_choice(setting: str, value: object, choices: Collection[str]) -> None:
    """Refuses a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise LoaderError(f"{setting} cannot be {value!r}. {did_you_mean(value, choices)}")


def check_flag(setting: str, value: object) -> None:
    """Refuses a value that is not a bool."""
    if not isinstance(value, bool):
        raise LoaderError(f"{setting} must be True or False, not {value!r}.")


def checked_int(setting: str, value: Any, low: int, high: float = math.inf) -> int:
    """Gives the value as an int, if it is a whole number from `low` to `high` and not a bool."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise LoaderError(
            f"{setting} must be a whole number {_describe_range(low, high)}, not {value!r}."
        )
    return int(value)


def check_length(setting: str, values: object, most: int) -> None:
    """Refuses too long a sequence, such as a range, before it is turned into a list."""
    try:
        is_too_long = isinstance(values, Sized) and len(values) > most
    except OverflowError:
        is_too_long = True
    except TypeError:  # An array of no dimensions.
        return
    if is_too_long:
        raise LoaderError(f"{setting} has too many values. The limit is {most:,}.")


def check_index_range(setting: str, indices: object, samples: int | None) -> None:
    """Refuses a range whose ends lie outside the data, and any list that is too long, quickly."""
    if isinstance(indices, range) and indices and samples is not None:
        for end in (indices[0], indices[-1]):
            if not 0 <= end < samples:
                raise LoaderError(f"{setting} include {end}, and the data has {samples:,} samples.")
    check_length(setting, indices, MAX_EPOCH_SAMPLES)


def checked_float(
    setting: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> float:
    """Gives the value as a float, if it is a finite number from `low` to `high`."""
    with contextlib.suppress(OverflowError):  # A whole number that no float holds.
        is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        if is_number and low <= value <= high:
            return float(value)
    raise LoaderError(f"{setting} must be a number {_describe_range(low, high)}, not {value!r}.")


def checked_positive(setting: str, value: Any) -> float:
    """Gives the value as a float, if it is a finite number above 0."""
    if checked_float(setting, value) <= 0:
        raise LoaderError(f"{setting} must be above 0, not {value!r}.")
    return float(value)


def _describe_range(low: float, high: float) -> str:
    if high < math.inf:
        return f"from {low} to {high}"
    return f"of {low} or more" if low > -math.inf else "that is finite"
