"""Other people's data, and telling its kind from what the user gave."""

import os
from collections.abc import Mapping
from typing import Any

from loaders.errors import LoaderError
from loaders.fields import Field
from loaders.records.base import Reader, Source
from loaders.records.reader import RecordReader
from loaders.sources.folder import FolderReader
from loaders.sources.indexed import IndexedSource
from loaders.storage.files import as_path


def open_reader(data: Any) -> Reader:
    """Opens a record file or an image folder. A Dataset gives the one that it has open."""
    data = getattr(data, "_reader", data)
    if isinstance(data, Reader):
        return data
    if not isinstance(data, str | os.PathLike):
        raise LoaderError(
            f"Expected the path of a record file or an image folder, not a {type(data).__name__}. "
            "loaders.write turns any indexed dataset into a record file."
        )
    path = as_path("The data", data).absolute()
    return FolderReader(path) if os.path.isdir(path) else RecordReader(path)


def open_source(data: Any, fields: Mapping[str, Field] | None = None) -> Source:
    """Opens anything that can be written. `fields` replaces the types that would be inferred."""
    if isinstance(data, str | os.PathLike) or isinstance(getattr(data, "_reader", None), Reader):
        chosen, data = getattr(data, "fields", None), open_reader(data)
        if chosen not in (None, data.fields):
            raise LoaderError("A Dataset with chosen fields cannot be a source. Give its path.")
    if isinstance(data, Source):
        return data if fields is None else IndexedSource.retyped(data, fields)
    return IndexedSource(data, fields)
