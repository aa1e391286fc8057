"""What is in a dataset, and whether all of it can be read."""

from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from loaders import LoaderError, fields
from loaders.cores import usable_cores
from loaders.sources import open_reader
from loaders.writing.parallel import ordered_map


def describe(data: Any) -> dict[str, Any]:
    reader = open_reader(data)
    return {
        "path": str(reader.path),
        "samples": len(reader),
        "size_bytes": reader.path.stat().st_size if reader.path.is_file() else None,
        "fields": {name: fields.to_json(field) for name, field in reader.fields.items()},
        "classes": reader.classes,
        "write_settings": reader.write_settings,
    }


def damage(data: Any, progress: bool) -> Iterator[str]:
    """Reads, checks and decodes every value, and gives a message for each sample that fails."""
    reader = open_reader(data)

    def check(index: int) -> str | None:
        try:
            for name in reader.fields | fields.ORIGIN_FIELDS:
                reader.value(name, index)
        except LoaderError as error:
            return str(error)
        return None

    results = ordered_map(check, range(len(reader)), usable_cores())
    last = None
    for message in tqdm(results, "Verifying", len(reader), unit="img", disable=not progress):
        if message and message != last:  # A damaged block of the index fails all of its samples.
            yield (last := message)
