"""img2dataset's output: numbered shards, each beside a Parquet file and its statistics."""

import re

from loaders.records.base import Source
from loaders.sources.folders import Folder
from loaders.sources.layouts.paired_files import open_pairs
from loaders.sources.opening import open_data
from loaders.sources.options import COLUMN_OPTIONS, SourceOptions
from loaders.sources.paths import Files
from loaders.sources.registry import FolderFormat, register

_STATISTICS = re.compile(r"(\d+)_stats\.json")
_SHARD = re.compile(r"\d+\.(tar|tfrecord)")


@register
class Img2Dataset(FolderFormat):
    """A shard is a file or a folder. The folders are numbered, and are no classes."""

    description = "img2dataset's output"
    precedence = 19
    option_names = ("mask", *COLUMN_OPTIONS)

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        matches = filter(None, map(_STATISTICS.fullmatch, folder.entries.files))
        numbers = {match[1] for match in matches}
        return bool(numbers and (_shards_in(folder) or numbers & set(folder.entries.subfolders)))

    def layout_name(self, inner: str) -> str:
        return self.description

    def open(self, split: str | None) -> Source:
        if shards := _shards_in(self.data):
            return open_data(Files(self.data.path, shards), self.options)
        return open_pairs(self.data, self.options, is_labelled=False)


def _shards_in(folder: Folder) -> list[str]:
    names = [] if folder.is_in_archive else filter(_SHARD.fullmatch, folder.entries.files)
    return [str(folder.path / name) for name in names]
