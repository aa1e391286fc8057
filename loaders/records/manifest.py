"""The file that makes a folder of record files one dataset. It is written last."""

import contextlib
import json
import re
from typing import Any, NamedTuple

from loaders.errors import LoaderError, format_names
from loaders.records.description import Description, reporting_bad_metadata, require
from loaders.records.index import Header, Index
from loaders.storage.locations import Location, atomic_replacement, is_file, names_in, read_whole

NAME = "manifest.records.json"
VERSION = 1
SHARD_NAME = re.compile(r"[0-9a-f]{16}(-\d{5,})?\.records")
"""`write` names a shard by a digest and a number, and `join` by a digest alone."""
_SHARD_OR_PARTIAL = re.compile(
    rf"{SHARD_NAME.pattern}|\.{SHARD_NAME.pattern}\.[0-9a-f]{{8}}\.partial"
)
_SAFE_FILE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
"""A name that cannot lead out of the folder."""
_MAX_SAMPLES = 2**40
_MIN_INDEX_BYTES_PER_SAMPLE = 16
_MAX_INDEX_BYTES = 2**62


class Shard(NamedTuple):
    """A manifest's entry for one record file."""

    file: str
    header: Header
    """A copy of the file's header. Its checksum covers the metadata, and so the file's digest."""
    index_offset: int

    @classmethod
    def of(cls, file: str, index: Index) -> "Shard":
        return cls(file, index.header, index.offset)

    def to_json(self) -> dict[str, Any]:
        header = self.header.stored.hex()
        return {"file": self.file, "header": header, "index_offset": self.index_offset}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Shard":
        """Checks and converts parsed JSON. Call it inside `reporting_bad_metadata`."""
        file = entry["file"]
        offset = entry["index_offset"]
        require(_SAFE_FILE_NAME.fullmatch(file), file)
        header = Header.parse(bytes.fromhex(entry["header"]), f"its entry for {file}")
        require(isinstance(offset, int) and 0 < offset <= header.metadata_offset, file)
        index_bytes = header.metadata_offset - offset
        min_index_bytes = _MIN_INDEX_BYTES_PER_SAMPLE * header.samples
        require(min_index_bytes <= index_bytes < _MAX_INDEX_BYTES, file)
        return cls(file, header, offset)


class Manifest(NamedTuple):
    """The description of a sharded dataset, and its shards in order."""

    description: Description
    shards: list[Shard]

    @classmethod
    def read(cls, folder: Location) -> "Manifest":
        """Reads and checks a folder's manifest, without opening any shard."""
        text = read_whole(folder / NAME)
        with reporting_bad_metadata(folder / NAME):
            stored = json.loads(text)
            if stored["version"] != VERSION:
                raise LoaderError(
                    f"it has version {stored['version']!r}, which needs a newer loader-workbench"
                )
            shards = [Shard.from_json(entry) for entry in stored["shards"]]
            require(0 < sum(shard.header.samples for shard in shards) < _MAX_SAMPLES, "shards")
            return cls(Description.from_json(stored), shards)

    def commit(self, folder: Location) -> None:
        """Writes the manifest, and then deletes the replaced or abandoned shards that it omits."""
        present = names_in(folder)
        used = {shard.file for shard in self.shards}
        if missing := sorted(used - present):
            raise LoaderError(
                f"{folder} lacks the shards {format_names(missing, 3)}. It must be storage that "
                "all machines share, and have one writer at a time."
            )
        shards = [shard.to_json() for shard in self.shards]
        stored = {"version": VERSION} | self.description.to_json() | {"shards": shards}
        with atomic_replacement(folder / NAME) as file:
            file.write(json.dumps(stored, indent=1).encode() + b"\n")
        for name in filter(_SHARD_OR_PARTIAL.fullmatch, present - used):
            with contextlib.suppress(OSError, LoaderError):
                (folder / name).unlink()


def check_can_hold_shards(folder: Location) -> set[str]:
    """Checks that the folder is new, a dataset, or holds only shards. Returns the names in it."""
    if is_file(folder):
        raise LoaderError(f"{folder} is a file, and shards need a folder.")
    names = names_in(folder)
    visible = [name for name in names if not name.startswith(".")]
    others = sorted(name for name in visible if not SHARD_NAME.fullmatch(name))
    if others and NAME not in names:
        raise LoaderError(
            f"{folder} holds {format_names(others, 3)}. Shards need a folder of their own."
        )
    return names
