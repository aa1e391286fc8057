"""From what the user gave as a path to files, and from a file to its kind."""

import glob
import os
import re
from pathlib import Path

from loaders.errors import LoaderError
from loaders.records.beton_layout import SUFFIXES, is_beton
from loaders.records.layout import MAGIC
from loaders.sources.listing import is_hidden, is_image
from loaders.sources.sequential import STREAM_ERRORS, open_stream
from loaders.storage.files import OpenFile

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
_MOST_SHARDS = 1_000_000


def expanded(pattern: Path) -> list[str]:
    """The files of train-{000..146}.tar or train-*.tar. A path that exists is no pattern."""
    text = str(pattern)
    if os.path.lexists(text):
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
            for file in expanded(Path(text[: found.start()] + c + text[found.end() :]))
        ]
    matches = [file for file in glob.glob(text) if not is_hidden(os.path.basename(file))]
    if not matches:
        raise LoaderError(f"Cannot open {pattern}: No such file or directory.")
    return sorted(matches)


def exists(pattern: str) -> bool:
    try:
        return bool(expanded(Path(pattern)))
    except LoaderError:
        return False


def kind_of(path: str, has_root: bool = False) -> str:
    """By its content. A file that is nothing else is left for the record reader to refuse."""
    from loaders.sources.tfrecord import is_tfrecord

    file = OpenFile(Path(path))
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
    if start and not is_tfrecord(start):
        try:
            with open_stream(path) as stream:
                start = stream.read(512)
        except STREAM_ERRORS as error:
            raise LoaderError(f"{path} is damaged: {error}.") from error
    if is_tfrecord(start) or re.search(r"\.tfrec|-\d+-of-\d+$", path):
        return TFRECORD
    if start[257:262] == b"ustar" or path.lower().endswith((".tar", ".tgz", ".tar.gz")):
        return TAR
    if is_image(path):
        raise LoaderError(f"{path} is one image. Give its folder.")
    return RECORDS
