"""The files that `loaders.write` makes: a record file, a folder of its shards, or a .beton file.

Their readers are in `loaders.records`.
"""

from loaders.errors import LoaderError
from loaders.records import beton_layout, layout, manifest
from loaders.records.beton_reader import BetonReader
from loaders.records.reader import RecordReader
from loaders.records.sharded import ShardedReader
from loaders.sources.folders import Folder
from loaders.sources.listing import is_image
from loaders.sources.options import SourceOptions
from loaders.sources.paths import FileStart
from loaders.sources.registry import CERTAIN, LAST_RESORT, FileFormat, FolderFormat, register
from loaders.storage.locations import is_file, location


@register
class RecordFile(FileFormat):
    """One record file."""

    description = "a record file"
    precedence = CERTAIN
    option_names = ()
    many_files_advice = "loaders.join makes one dataset of record files."

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return file.start.startswith(layout.MAGIC)

    def open(self, split: str | None) -> RecordReader:
        return RecordReader(location(self.data.paths[0]))


@register
class UnknownFile(RecordFile):
    """Any other file. The record reader refuses it, and says whether it is damaged or foreign."""

    precedence = LAST_RESORT

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        if is_image(file.path):
            raise LoaderError(f"{file.path} is one image. Give its folder.")
        return True


@register
class BetonFile(FileFormat):
    """A file in FFCV's format."""

    description = "a .beton file"
    precedence = 20  # It has no magic bytes, only a header that can be checked.
    option_names = ()

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return beton_layout.is_beton(file.start) or file.has_suffix(*beton_layout.SUFFIXES)

    def open(self, split: str | None) -> BetonReader:
        return BetonReader(location(self.data.paths[0]))


@register
class RecordFolder(FolderFormat):
    """Record files as shards, with the manifest that lists them."""

    description = "a folder of record files"
    precedence = 30  # After a folder of splits, which is recognised without listing the tree.
    option_names = ()

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        if folder.is_in_archive:
            return False
        if is_file(folder.path / manifest.NAME):
            return True
        if any(map(manifest.SHARD_NAME.fullmatch, folder.other_files())):
            raise LoaderError(
                f"{folder.path} has shards and no {manifest.NAME}, so its writing has not "
                "finished. Run the same write again, and it goes on where it stopped."
            )
        return False

    def open(self, split: str | None) -> ShardedReader:
        return ShardedReader(self.data.path)
