"""Images beside a table of their labels, as on Kaggle and in Tiny-ImageNet's val folder."""

import re

from loaders.errors import LoaderError, format_names
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import IMAGE_FOLDER_NAMES, open_image_folder
from loaders.sources.formats.table import TABLE_SUFFIXES, open_table_file
from loaders.sources.listing import is_image
from loaders.sources.options import COLUMN_OPTIONS
from loaders.sources.registry import LabelsBeside, register
from loaders.sources.splits import is_same_split, split_in_name
from loaders.sources.tables.matching import Matcher
from loaders.sources.understanding import state

_MAX_TABLES = 24
"""More text files than this are captions or labels of single images."""
_PROBED_BYTES = 1 << 14
_MIN_MATCHING_SHARE = 0.7
_MAX_TITLE_LINES = 8
_NAMED_LIKE_LABELS = re.compile("train|val|test|label|annot|truth|class|meta", re.IGNORECASE)
_NOT_LABELS = re.compile("submission|credit|licen[cs]e|readme|attribution|sums?\\b", re.IGNORECASE)


@register
class TableBeside(LabelsBeside):
    """The table lies in the folder or in the one above. Several tables are splits, by name."""

    description = "images beside a table"
    precedence = 84  # Any table will do, so the layouts that know their own files come first.
    option_names = ("split", "encoding", *COLUMN_OPTIONS)

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        tables = _tables_in(folder) or _tables_above(folder)
        if not tables or not any(contents.images for contents in folder.tree.values()):
            return []
        matcher = Matcher(folder.images().names.tolist())
        # A text file of an image's own name is that image's caption.
        tables = [table for table in tables if not matcher.find(table.name.rpartition(".")[0])]
        return [table for table in tables if _names_images(table, matcher)]

    def offer(self) -> Offer | None:
        """A list of names alone has no labels. Only a table that is named like labels is sure."""
        tables = [table for table in self.files if _has_values(table)]
        if not tables:
            return None
        is_sure = bool(_NAMED_LIKE_LABELS.search(tables[0].name))
        return Offer(f"{tables[0]} has values for its images", {"label": True}, is_sure=is_sure)

    def splits(self) -> list[str]:
        splits = [split_in_name(file.name) for file in self.files]
        if len(self.files) == 1 and not self.wanted_split:
            return []
        if None in splits or len(set(splits)) < len(splits):
            raise LoaderError(
                f"The labels of {self.data.describe()} could be in "
                f"{format_names(file.name for file in self.files)}. Choose one, as in "
                f"loaders.Table({str(self.files[0])!r}, root={str(self.data.path)!r})."
            )
        return list(map(str, splits))

    def open(self, split: str | None) -> Catalogue:
        table = next(file for file in self.files if split in (None, split_in_name(file.name)))
        images = open_image_folder(self.data, is_labelled=False)
        catalogue = open_table_file(table, images, self.options, counts_unlisted=not split)
        state(catalogue, unused=set(self.data.other_files()) - {f.name for f in self.files})
        return catalogue


def _tables_in(folder: Folder) -> list[File]:
    names = [name for name in folder.entries.files if name.lower().endswith(TABLE_SUFFIXES)]
    if len(names) > _MAX_TABLES:
        names = [name for name in names if not name.lower().endswith(".txt")][:_MAX_TABLES]
    return [File(folder, name) for name in names if not _NOT_LABELS.search(name)]


def _tables_above(folder: Folder) -> list[File]:
    """Lists the tables in the folder above that may be this one's. Ids recur between splits."""
    if folder.parent is None:
        return []
    own = split_in_name(folder.name)

    def may_be_its_own(table: File) -> bool:
        split = split_in_name(table.name)
        if own:
            return is_same_split(own, split) if split else not own.lower().startswith("test")
        return folder.name.lower() in IMAGE_FOLDER_NAMES or folder.name in table.name

    return list(filter(may_be_its_own, _tables_in(folder.parent)))


def _first_lines(table: File) -> list[list[str]]:
    """Cuts the start of a table into cells, roughly."""
    text = table.read(_PROBED_BYTES).replace(b"\0", b"").decode(errors="replace")
    return [re.split(r"[\t,;|]", line) for line in text.splitlines() if re.search(r"\w", line)]


def _has_values(table: File) -> bool:
    return any(
        len(cells) > 1 or (" " in cells[0].strip() and not is_image(cells[0].strip()))
        for cells in _first_lines(table)
    )


def _names_images(table: File, matcher: Matcher) -> bool:
    """Whether most of the first lines name an image. A bare number may do so by chance."""
    takes_numbers = _NAMED_LIKE_LABELS.search(table.name)
    lines = _first_lines(table)

    def names_image(cells: list[str]) -> bool:
        words = [word.strip(" \"'{}") for cell in cells for word in (cell, *cell.split()[:2])]
        ids = [word for word in words if is_image(word) or takes_numbers or not word.isdigit()]
        return any(map(matcher.find, filter(None, ids)))

    matches = list(map(names_image, lines))
    title_lines = matches.index(True) if any(matches[:_MAX_TITLE_LINES]) else 1
    return sum(matches) >= max(_MIN_MATCHING_SHARE * (len(lines) - max(title_lines, 1)), 1)
