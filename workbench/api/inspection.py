"""What is in a dataset, and whether all of it can be read."""

import contextlib
from typing import Any

from loaders import Dataset, LoaderError, fields
from loaders.cores import usable_cores
from loaders.errors import StorageError
from loaders.introspection import source_of
from loaders.sources import Fetch, ShardedReader, Stored
from loaders.storage import is_file, open_file
from loaders.threads import ordered_map
from loaders.writing import ProgressCallback, reporting_progress


def describe(data: Any) -> dict[str, Any]:
    """Gives the facts of a dataset, ready for JSON. One that does not apply is None."""
    reader = source_of(Dataset(data))
    return {
        "path": str(reader.path),
        "samples": len(reader),
        "size_bytes": _size_bytes(reader),
        "shards": len(reader.manifest.shards) if isinstance(reader, ShardedReader) else None,
        "fields": {name: fields.to_json(field) for name, field in reader.fields.items()},
        "classes": reader.classes,
        "write_settings": reader.write_settings,
        "passed_over": dict(reader.ignored) or None,
        "layout": reader.layout.name or None,
        "labels_from": reader.layout.labels or None,
        "passed_over_by_ending": dict(reader.layout.unused) or None,
        "splits": list(reader.splits) or None,
        "more": reader.layout.offer or None,
    }


def _size_bytes(reader: Stored) -> int | None:
    """The size of a single file or of a folder of shards. Other folders are not added up."""
    if isinstance(reader, ShardedReader):
        return sum(shard.header.size_bytes for shard in reader.manifest.shards)
    return open_file(reader.path).size_bytes if is_file(reader.path) else None


def find_damage(data: Any, progress: ProgressCallback) -> list[str]:
    """Reads, checks and decodes every value, and gives a message for each sample that fails."""
    reader = source_of(Dataset(data))

    def check(item: tuple[int, Fetch]) -> str | None:
        index, fetch = item
        try:
            for (name, field), value in zip(reader.fields.items(), fetch(), strict=True):
                if isinstance(field, fields.AnyImage):
                    reader.decode(name, index, value)
            for name in fields.ORIGIN_FIELDS:
                reader.value(name, index)
        except StorageError:
            raise
        except LoaderError as error:
            return str(error)
        return None

    results = ordered_map(check, reader.stream(None), usable_cores())
    # Each message is kept once, since a damaged part of the index fails many samples alike.
    messages: dict[str, None] = {}
    with (
        contextlib.closing(results),
        reporting_progress(progress, "Verifying", len(reader)) as advance,
    ):
        for message in results:
            if message:
                messages[message] = None
            advance()
    return list(messages)
