"""From a path or a pattern to what a format of files is shown: some Files, or a FileStart."""

import glob
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from loaders.errors import LoaderError
from loaders.sources import listing
from loaders.sources.sequential import STREAM_ERRORS, decompressor_for, open_stream
from loaders.sources.text import check_is_no_lfs_pointer
from loaders.storage.files import error_type
from loaders.storage.locations import Location, location, open_file
from loaders.storage.remote import Url

_START_BYTES = 512
_MAX_SHARDS = 1_000_000
_INNERMOST_BRACES = re.compile(r"\{[^{}]*\}")
_ANY_NUMBER_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)(\.\.-?\d+)?\}")
_PLAIN_NUMBER_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")


class Files(NamedTuple):
    """One file, or the shards of one dataset."""

    path: Location
    """What the user gave: the file, the pattern, or the folder that has the shards."""
    paths: list[str]


class FileStart:
    """A file's path and its first 512 bytes, by which its format is recognised."""

    def __init__(self, path: str) -> None:
        self.path = path
        file = open_file(path, reads_ahead=False)
        self.start = file.read(0, min(file.size_bytes, _START_BYTES))
        check_is_no_lfs_pointer(self.start, path)
        self._decompressed: bytes | None = None

    def has_suffix(self, *suffixes: str) -> bool:
        """Says whether the name, in lower case, ends in one of these."""
        return self.path.lower().endswith(suffixes)

    def decompressed_start(self) -> bytes:
        """Returns the first bytes inside a gzip, bzip2 or xz file, and `start` for any other."""
        if decompressor_for(self.start) is None:
            return self.start
        if self._decompressed is None:
            try:
                with open_stream(self.path) as stream:
                    self._decompressed = stream.read(_START_BYTES)
            except STREAM_ERRORS as error:
                raise error_type(error)(f"Cannot read {self.path}: {error}.") from error
        return self._decompressed


def expand_pattern(pattern: Location) -> list[str]:
    """Lists the files of train-{000..146}.tar or train-*.tar. A path that exists is no pattern."""
    if _is_literal(pattern):
        return [str(pattern)]
    folder, rest = _split_at_existing_folder(str(pattern))
    return [file for part in _expand_braces(rest) for file in _glob(folder, part)]


def _split_at_existing_folder(pattern: str) -> tuple[str, str]:
    """Splits off the leading folders that exist, in whose names no character is special."""
    folder = os.path.dirname(pattern)
    while folder and not _is_literal_folder(location(folder)):
        folder = os.path.dirname(folder)
    rest = pattern.removeprefix(folder).lstrip(os.sep)
    return pattern.removesuffix(rest), rest


def _is_literal_folder(folder: Location) -> bool:
    if isinstance(folder, Url):  # As in `_is_literal`, only brackets are worth a request.
        return "[" in folder and folder.is_dir()
    return os.path.isdir(folder)


def _is_literal(pattern: Location) -> bool:
    text = str(pattern)
    if not isinstance(pattern, Url):
        return os.path.lexists(text)
    # Asking object storage costs a round trip, and only brackets are usual in real names.
    return not re.search("[*?[{]", text) or ("[" in text and pattern.exists())


def _glob(folder: str, rest: str) -> list[str]:
    pattern = location(folder + rest)
    if _is_literal(pattern):
        return [str(pattern)]
    escaped = glob.escape(folder) + rest
    found = Url(escaped).matches() if isinstance(pattern, Url) else glob.glob(escaped)
    matches = [file for file in found if not listing.is_hidden(os.path.basename(file))]
    if not matches:
        raise LoaderError(f"Cannot open {pattern}: No such file or directory.")
    return sorted(matches)


def _expand_braces(pattern: str) -> Iterable[str]:
    """Expands ranges and lists in braces. Backslashes are parts of names, not escapes."""
    if "{" not in pattern:
        return [pattern]
    from braceexpand import braceexpand

    try:
        _check_expansion_size(pattern)
        return braceexpand(_PLAIN_NUMBER_RANGE.sub(_padded_like_its_start, pattern), escape=False)
    except ValueError:  # Braces that do not pair are part of a name.
        return [pattern]


def _check_expansion_size(pattern: str) -> None:
    """Refuses a pattern with too many names, since braceexpand holds each range in memory."""
    from braceexpand import braceexpand

    names = 1
    rest = pattern
    while braces := _INNERMOST_BRACES.search(rest):
        if numbers := _ANY_NUMBER_RANGE.fullmatch(braces[0]):
            names *= int(numbers[2]) - int(numbers[1]) + 1
        else:
            names *= len(list(braceexpand(braces[0], escape=False)))
        if not 0 < names <= _MAX_SHARDS:
            raise LoaderError(
                f"The ranges in {pattern} must count up, and name at most {_MAX_SHARDS:,} files."
            )
        rest = rest[: braces.start()] + rest[braces.end() :]


def _padded_like_its_start(numbers: re.Match[str]) -> str:
    """Rewrites a range such as {00..100} so that it starts at 00. braceexpand would give 000."""
    first = numbers[1]
    last = int(numbers[2])
    first_wider = 10 ** len(first)
    if last < first_wider:
        return f"{{{first}..{last}}}"
    return f"{{{{{first}..{first_wider - 1}}},{{{first_wider}..{last}}}}}"


def exists(pattern: str) -> bool:
    """Says whether a path, or the first file of a pattern, exists."""
    try:
        first = expand_pattern(location(pattern))[0]
        return location(first).exists()
    except LoaderError:
        return False


def common_folder(files: list[str]) -> Location:
    """Finds the deepest path that holds all of the files, which may be URLs."""
    try:
        common = os.path.commonpath(files)
    except ValueError as error:
        raise LoaderError("The shards must be all local, or all in object storage.") from error
    return location(re.sub(r"^([^/]+:/)", r"\1/", common))  # commonpath turns s3:// into s3:/.
