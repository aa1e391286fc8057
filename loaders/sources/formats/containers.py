"""Formats that only hold other data: wrapping folders, splits, and collections of shards."""

import dataclasses
import os
import re
from typing import Any

from loaders.errors import warn
from loaders.records.base import Source
from loaders.sources import registry
from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import Folder
from loaders.sources.formats.folder import IMAGE_FOLDER_NAMES
from loaders.sources.opening import open_data
from loaders.sources.options import ALL_OPTIONS, SourceOptions
from loaders.sources.paths import Files, common_folder, expand_pattern
from loaders.sources.registry import CERTAIN, FolderFormat, ObjectFormat, register
from loaders.sources.splits import are_splits, split_folders
from loaders.storage.locations import as_location


@register
class SplitFolders(FolderFormat):
    """A folder with a subfolder for each split, such as train/ and val/."""

    description = "a folder of splits"
    precedence = 20  # A layout that has such subfolders as its own parts can come before it.
    option_names = ALL_OPTIONS

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        names = [] if folder.is_split else folder.entries.subfolders
        return are_splits(names) if options.wants_all_images() else bool(split_folders(names))

    def splits(self) -> list[str]:
        return list(split_folders(self.data.entries.subfolders))

    def open(self, split: str | None) -> Source:
        assert split is not None
        name = split_folders(self.data.entries.subfolders)[split]
        return open_data(self.data.child(name, is_split=True), self.options)


@register
class WrappingFolder(FolderFormat):
    """A folder whose images are all in one subfolder, as after unpacking an archive."""

    description = "a folder around a dataset"
    precedence = 86  # A table that lies beside the subfolder says more.
    option_names = ALL_OPTIONS
    passes_split_on = True

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        top = folder.tree[""]
        if len(top.subfolders) != 1 or top.images or top.subfolders[0] not in folder.tree:
            return False
        [name] = top.subfolders
        has_subfolders = bool(folder.tree[name].subfolders)
        if isinstance(options.classes, list | tuple) and name in options.classes:
            return False
        is_test_images = folder.name.lower() == "test" and name.lower() in IMAGE_FOLDER_NAMES
        if folder.is_in_archive:  # A split may have one class only.
            return has_subfolders or not folder.is_split or is_test_images
        is_no_class = has_subfolders or name == folder.name or is_test_images
        return is_no_class and not options.wants_all_images()

    def open(self, split: str | None) -> Source:
        outer = self.data
        [name] = outer.entries.subfolders
        options = dataclasses.replace(self.options, split=split)
        source = open_data(outer.child(name, outer.is_split), options)
        is_surely_no_class = outer.is_in_archive or name == outer.name or source.splits
        if isinstance(source, Catalogue) and not is_surely_no_class:
            source.wrapper = name
        return source


@register
class ShardFolder(FolderFormat):
    """A folder that has shards, at any depth, and no images."""

    description = "a folder of shards"
    precedence = 80  # Shards are told by name alone, and other layouts may have some lying about.
    option_names = ALL_OPTIONS
    passes_split_on = True

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        shards = [] if folder.is_in_archive else _named_like_shards(folder.other_files())
        shards = [name for name in shards if os.path.basename(name) != "metadata.parquet"]
        has_images = any(found.images for found in folder.tree.values())
        if shards and has_images:
            warn(
                f"{folder.path} is read as a folder of images. For shards such as {shards[0]}, "
                "give a pattern."
            )
        return bool(shards) and not has_images

    def open(self, split: str | None) -> Source:
        root = self.data.path
        names = _named_like_shards(self.data.other_files())
        tars = {name.removesuffix(".tar") for name in names}
        # A Parquet file of a tar's own name describes that tar.
        described = {f"{stem}.parquet" for stem in tars}
        paths = [str(root / name) for name in names if name not in described]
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
