"""Formats that only hold data of other formats: folders of splits, and collections of shards."""

import dataclasses
import os
import re
from typing import Any

from loaders.errors import warn
from loaders.records.base import Source
from loaders.sources import listing, registry
from loaders.sources.opening import open_data
from loaders.sources.options import ALL_OPTIONS, SourceOptions
from loaders.sources.paths import Files, Folder, common_folder, expand_pattern
from loaders.sources.registry import CERTAIN, FolderFormat, ObjectFormat, register
from loaders.sources.splits import are_splits
from loaders.storage.locations import as_location


@register
class SplitFolders(FolderFormat):
    """A folder with a subfolder for each split, such as train/ and val/."""

    description = "a folder of splits"
    precedence = 20  # A layout that has such subfolders as its own parts can come before it.
    option_names = ALL_OPTIONS

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        return not folder.is_split and are_splits(listing.subfolders(folder.path))

    def splits(self) -> list[str]:
        return listing.subfolders(self.data.path)

    def open(self, split: str | None) -> Source:
        assert split is not None
        return open_data(Folder(self.data.path / split, is_split=True), self.options)


@register
class ShardFolder(FolderFormat):
    """A folder that has shards, at any depth, and no images."""

    description = "a folder of shards"
    precedence = 80  # Shards are told by name alone, and other layouts may have some lying about.
    option_names = ALL_OPTIONS
    passes_split_on = True

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        shards = _named_like_shards(folder.other_files())
        has_images = any(found.images for found in folder.tree.values())
        if shards and has_images:
            warn(
                f"{folder.path} is read as a folder of images. For shards such as {shards[0]}, "
                "give a pattern."
            )
        return bool(shards) and not has_images

    def open(self, split: str | None) -> Source:
        root = self.data.path
        paths = [str(root / name) for name in _named_like_shards(self.data.other_files())]
        return open_data(Files(root, paths), dataclasses.replace(self.options, split=split))


@register
class ShardList(ObjectFormat):
    """A list or tuple of shards' paths or patterns."""

    description = "a list of shards"
    precedence = CERTAIN
    option_names = ALL_OPTIONS
    passes_split_on = True

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        if type(data) not in (list, tuple) or not data:
            return False
        return isinstance(data[0], str | os.PathLike) and bool(_named_like_shards([str(data[0])]))

    def open(self, split: str | None) -> Source:
        paths = []
        for pattern in self.data:
            paths += expand_pattern(as_location("A shard", pattern).absolute())
        files = Files(common_folder(paths), paths)
        return open_data(files, dataclasses.replace(self.options, split=split))


def _named_like_shards(names: list[str]) -> list[str]:
    """Picks the names that end in a format's shard suffix or like -00003-of-00016."""
    suffixes = "|".join(map(re.escape, registry.shard_suffixes()))
    pattern = rf".*({suffixes}|-\d+-of-\d+)(\.(gz|bz2|xz))?"
    return list(filter(re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch, names))
