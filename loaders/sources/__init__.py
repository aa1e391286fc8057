"""Opening data in any supported format.

`opening` is the way in, `registry` says what a format is, and `formats/` and `layouts/` have a
file for each.

The names here are those that the workbench uses. They are not public API.
"""

from loaders.records.base import Fetch, Origin, Reader, SampleError, Source, Stored
from loaders.records.reader import RecordReader
from loaders.records.sharded import ShardedReader
from loaders.records.subset import Subset
from loaders.sources.catalogue import Catalogue, FileReader
from loaders.sources.formats.python import IndexedSource
from loaders.sources.listing import subfolders
from loaders.sources.opening import open_reader, open_source
from loaders.sources.options import SourceOptions
from loaders.sources.paths import exists
from loaders.sources.registry import import_formats
from loaders.sources.splits import TRAINING, VALIDATION, SplitsError, find_split
from loaders.sources.understanding import understood

import_formats()

__all__ = [
    "TRAINING",
    "VALIDATION",
    "Catalogue",
    "Fetch",
    "FileReader",
    "IndexedSource",
    "Origin",
    "Reader",
    "RecordReader",
    "SampleError",
    "ShardedReader",
    "Source",
    "SourceOptions",
    "SplitsError",
    "Stored",
    "Subset",
    "exists",
    "find_split",
    "open_reader",
    "open_source",
    "subfolders",
    "understood",
]
