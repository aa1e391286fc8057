"""Hugging Face's image folder, whose metadata file has a row for each image."""

import dataclasses
import re

from loaders.errors import LoaderError
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.formats.table import add_table, read_table
from loaders.sources.options import COLUMN_OPTIONS
from loaders.sources.registry import LabelsBeside, register
from loaders.sources.tables.spreadsheet import Sheet
from loaders.sources.understanding import state

_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_IMAGE_COLUMN = "file_name"
_LABEL_COLUMNS = ("label", "labels")
_PROBED_BYTES = 1 << 12


@register
class MetadataFolder(LabelsBeside):
    """Its label is the column of that name. The others are taken through the option `extra`."""

    description = "a Hugging Face image folder with metadata"
    precedence = 82
    goes_with_classes = True
    option_names = ("split", "encoding", *COLUMN_OPTIONS)

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        file = folder.find_file(*_NAMES) or _metadata_of_all_splits(folder)
        if file is None or not any(contents.images for contents in folder.tree.values()):
            return []
        start = file.read(_PROBED_BYTES).replace(b"\0", b"")
        return [file] if file.name.endswith("parquet") or _IMAGE_COLUMN.encode() in start else []

    def offer(self) -> Offer:
        try:
            return self._offer_of(self._columns(), takes_label=False)
        except LoaderError as error:
            return Offer(str(error).removesuffix("."), {"label": True})

    def open(self, split: str | None) -> Catalogue:
        options, columns = self.options, self._columns()
        label = options.label_names or [name for name in columns if name in _LABEL_COLUMNS][:1]
        is_labelled = options.label is not False
        has_class_folders = is_labelled and not label and len(self.data.image_subfolders()) > 1
        images = open_image_folder(self.data, has_class_folders)
        options = dataclasses.replace(
            options, image=options.image or _IMAGE_COLUMN, label=(is_labelled and label) or False
        )
        catalogue = add_table(
            images, self._sheet, str(self.files[0]), options, counts_unlisted=True
        )
        state(catalogue, unused=set(self.data.other_files()) - {self.files[0].name})
        taken = {options.name, *label, *(options.extra or ())}
        if unread := [name for name in columns if name not in taken]:
            catalogue.offer = self._offer_of(unread, takes_label=True)
        return catalogue

    def _columns(self) -> list[str]:
        self._sheet = read_table(self.files[0], self.options.encoding)
        if not self.data.find_file(*_NAMES):
            self._sheet = _rows_inside(self.data.name, self._sheet)
        return [name for name in self._sheet.rows[0] if name not in ("", _IMAGE_COLUMN)]

    def _offer_of(self, columns: list[str], takes_label: bool) -> Offer:
        extra = [name for name in columns if takes_label or name not in _LABEL_COLUMNS]
        keywords = {"extra": [*(self.options.extra or ()), *extra]} if extra else {"label": True}
        return Offer(
            f"{self.files[0].name} has the columns {', '.join(columns)}", keywords, is_sure=True
        )


def _metadata_of_all_splits(folder: Folder) -> File | None:
    """Finds a file above a split's folder, if it names images in that folder."""
    file = folder.parent.find_file(*_NAMES) if folder.parent and folder.is_split else None
    return file if file and f"{folder.name}/".encode() in file.read() else None


def _rows_inside(folder_name: str, sheet: Sheet) -> Sheet:
    """Keeps the header, and the rows that name a file in this folder."""
    in_folder = re.compile(rf"(\./)?{re.escape(folder_name)}/").match
    kept = [n for n, row in enumerate(sheet.rows) if not n or any(map(in_folder, map(str, row)))]
    return sheet._replace(rows=[sheet.rows[n] for n in kept], lines=[sheet.lines[n] for n in kept])
