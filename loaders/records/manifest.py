"""The file that makes a folder of record files one dataset. It is written last."""

import contextlib
import json
import re
from typing import NamedTuple

from loaders.errors import LoaderError, format_names
from loaders.fields import without_upright
from loaders.records.description import Description, parsing, require
from loaders.records.index import Header, Index
from loaders.storage.locations import Location, atomic_replacement, is_file, names_in, read_whole

NAME, VERSION = "manifest.records.json", 1
SHARD_NAME = re.compile(r"[0-9a-f]{16}(-\d{5,})?\.records")
_OURS = re.compile(rf"{SHARD_NAME.pattern}|\.{SHARD_NAME.pattern}\.[0-9a-f]{{8}}\.partial")
_MOST_SAMPLES = 2**40


class Shard(NamedTuple):
    file: str
    header: Header
    """A copy. Its checksum covers the metadata, and so the file's digest."""
    index_offset: int

    @classmethod
    def of(cls, file: str, index: Index) -> "Shard":
        return cls(file, index.header, index.offset)


class Manifest(NamedTuple):
    description: Description
    shards: list[Shard]

    @classmethod
    def read(cls, folder: Location) -> "Manifest":
        text, shards = read_whole(folder / NAME), []
        with parsing(folder / NAME):
            stored = json.loads(text)
            if stored["version"] != VERSION:
                raise LoaderError(
                    f"it has version {stored['version']!r}, which needs a newer loader-workbench"
                )
            for entry in stored["shards"]:
                file, offset = entry["file"], entry["index_offset"]
                require(re.fullmatch(r"\w[\w.-]*", file, re.ASCII), file)
                header = Header.parse(bytes.fromhex(entry["header"]), f"its entry for {file}")
                require(isinstance(offset, int) and 0 < offset <= header.metadata_offset, file)
                require(16 * header.samples <= header.metadata_offset - offset < 2**62, file)
                shards.append(Shard(file, header, offset))
            require(0 < sum(shard.header.samples for shard in shards) < _MOST_SAMPLES, "shards")
            return cls(Description.from_json(stored), shards)

    def commit(self, folder: Location) -> None:
        """Then deletes the shards that it does not name: replaced ones, and abandoned ones."""
        present, used = names_in(folder), {shard.file for shard in self.shards}
        if missing := sorted(used - present):
            raise LoaderError(
                f"{folder} lacks the shards {format_names(missing, 3)}. It must be storage that all "
                "machines share, and have one writer at a time."
            )
        shards = [
            {"file": file, "header": header.stored.hex(), "index_offset": offset}
            for file, header, offset in self.shards
        ]
        stored = {"version": VERSION} | self.description.to_json() | {"shards": shards}
        with atomic_replacement(folder / NAME) as file:
            file.write(json.dumps(stored, indent=1).encode() + b"\n")
        for name in filter(_OURS.fullmatch, present - used):
            with contextlib.suppress(OSError, LoaderError):
                (folder / name).unlink()


def combined(parts: list[Description]) -> Description:
    """Describes shards as one. Classes are numbered as they first come.

    Their fields are the same, except that an image field is upright only if it is in all.
    """
    lists = dict.fromkeys(tuple(part.classes or ()) for part in parts)
    classes = list(dict.fromkeys(name for names in lists for name in names))
    first = parts[0]
    differing = {n for n, f in first.fields.items() if any(p.fields[n] != f for p in parts)}
    return Description(
        without_upright(first.fields, differing),
        first.classes if len(lists) == 1 else classes,
        {
            k: v
            for k, v in first.write_settings.items()
            if all(p.write_settings.get(k) == v for p in parts)
        },
        {
            k: v
            for k, v in first.image_sizes.items()
            if all(p.image_sizes.get(k) == v for p in parts)
        },
    )


def check_can_hold_shards(folder: Location) -> set[str]:
    """Gives the names in it."""
    if is_file(folder):
        raise LoaderError(f"{folder} is a file, and shards need a folder.")
    names = names_in(folder)
    others = sorted(n for n in names if not (n.startswith(".") or SHARD_NAME.fullmatch(n)))
    if others and NAME not in names:
        raise LoaderError(
            f"{folder} holds {format_names(others, 3)}. Shards need a folder of their own."
        )
    return names
