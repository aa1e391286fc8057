"""From what the user gave as a path to files, and from a file to its kind."""

import glob
import os
import re

from loaders.errors import LoaderError
from loaders.records.beton_layout import SUFFIXES, is_beton
from loaders.records.layout import MAGIC
from loaders.sources.listing import is_hidden, is_image
from loaders.sources.sequential import STREAM_ERRORS, decompressor, open_stream
from loaders.storage.files import error_type
from loaders.storage.locations import Location, location, open_file
from loaders.storage.remote import Url
from loaders.threads import ThreadPool

RECORDS, TAR, ZIP, TFRECORD, PARQUET, TABLE = (
    "records",
    "tar",
    "zip",
    "TFRecord",
    "Parquet",
    "table",
)
SHARD_NAME = re.compile(
    r".*(\.(tar|tgz|tfrecords?|tfrec|parquet)|-\d+-of-\d+)(\.(gz|bz2|xz))?",
    re.IGNORECASE | re.DOTALL,
)
BETON = ".beton"
_BRACES = re.compile(r"\{(?:(\d{1,9})\.\.(\d{1,9})|([^{}]*,[^{}]*))\}")
_TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".lst", ".list")
_MOST_SHARDS, _THREADS = 1_000_000, 16


def expanded(pattern: Location) -> list[str]:
    """The files of train-{000..146}.tar or train-*.tar. A path that exists is no pattern."""
    text = str(pattern)
    if not re.search("[*?[{]", text) if isinstance(pattern, Url) else os.path.lexists(text):
        return [text]
    if isinstance(pattern, Url) and "[" in text and pattern.exists():
        return [text]
    if found := _BRACES.search(text):
        numbers = range(int(found[1]), int(found[2]) + 1) if found[1] else range(1)
        if not 0 < len(numbers) <= _MOST_SHARDS:
            raise LoaderError(
                f"{found[0]} in {pattern} must count up, through at most {_MOST_SHARDS:,}."
            )
        choices = (
            [str(n).zfill(len(found[1])) for n in numbers] if found[1] else found[3].split(",")
        )
        return [
            file
            for c in choices
            for file in expanded(location(text[: found.start()] + c + text[found.end() :]))
        ]
    found_files = pattern.matches() if isinstance(pattern, Url) else glob.glob(text)
    matches = [file for file in found_files if not is_hidden(os.path.basename(file))]
    if not matches:
        raise LoaderError(f"Cannot open {pattern}: No such file or directory.")
    return sorted(matches)


def exists(pattern: str) -> bool:
    try:
        return location(expanded(location(pattern))[0]).exists()
    except LoaderError:
        return False


def common_folder(files: list[str]) -> Location:
    try:
        return location(re.sub(r"^([^/]+:/)", r"\1/", os.path.commonpath(files)))
    except ValueError as error:
        raise LoaderError("The shards must be all local, or all in object storage.") from error


def kinds_of(files: list[str], has_root: bool) -> dict[str, str]:
    """With a file of each."""
    with ThreadPool(_THREADS) as pool:  # Each may be a round trip.
        return dict(zip(pool.map(lambda f: kind_of(f, has_root), files), files, strict=True))


def kind_of(path: str, has_root: bool = False) -> str:
    """By its content. A file that is nothing else is left for the record reader to refuse."""
    from loaders.sources.formats.tfrecord import is_tfrecord

    file = open_file(path, reads_ahead=False)
    start = file.read(0, min(file.size_bytes, 512))
    for magic, kind in ((MAGIC, RECORDS), (b"PK\3\4", ZIP), (b"PK\5\6", ZIP), (b"PAR1", PARQUET)):
        if start.startswith(magic):
            if kind == ZIP and path.lower().endswith((".xlsx", ".ods")):
                raise LoaderError(
                    f"{path} is a workbook. Save it as CSV, or give pandas.read_excel's DataFrame."
                )
            return kind
    if is_beton(start) or path.lower().endswith(SUFFIXES):
        return BETON
    if has_root or path.lower().endswith(_TABLE_ENDINGS):
        return TABLE
    if start and not is_tfrecord(start) and decompressor(path):
        try:
            with open_stream(path) as stream:
                start = stream.read(512)
        except STREAM_ERRORS as error:
            raise error_type(error)(f"Cannot read {path}: {error}.") from error
    if is_tfrecord(start) or re.search(r"\.tfrec|-\d+-of-\d+$", path):
        return TFRECORD
    if start[257:262] == b"ustar" or path.lower().endswith((".tar", ".tgz", ".tar.gz")):
        return TAR
    if is_image(path):
        raise LoaderError(f"{path} is one image. Give its folder.")
    return RECORDS
