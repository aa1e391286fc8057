"""CelebA: a list of 40 attributes of -1 and 1, and a list of each image's split."""

import dataclasses
import re

import numpy as np

from loaders.errors import LoaderError
from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.formats.table import open_table_file
from loaders.sources.lists import read_lines
from loaders.sources.options import COLUMN_OPTIONS
from loaders.sources.registry import LabelsBeside, register

_IMAGES = "img_align_celeba"
_ATTRIBUTES = [
    f"{above}list_attr_celeba.{end}" for above in ("", "Anno/") for end in ("txt", "csv")
]
_SPLITS = [f"{above}list_eval_partition.{end}" for above in ("", "Eval/") for end in ("txt", "csv")]
_NUMBER_OF_SPLIT = {"train": "0", "valid": "1", "test": "2"}
_ALL = "all"


@register
class CelebA(LabelsBeside):
    """The label has a 1 for each attribute that a face has. `label` may name some of them."""

    description = "CelebA's layout"
    precedence = 13
    goes_with_classes = True
    option_names = ("split", "encoding", *COLUMN_OPTIONS)

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        is_images = folder.name == _IMAGES
        if not (is_images or _images_in(folder)):
            return []
        ways_up = ("../", "../../") if is_images else ("",)
        file = folder.find_file(*(up + name for up in ways_up for name in _ATTRIBUTES))
        return [file] if file else []

    def splits(self) -> list[str]:
        return [*_NUMBER_OF_SPLIT, _ALL] if self._split_file() else []

    def open(self, split: str | None) -> Catalogue:
        options = self.options
        if options.label is not False:
            options = dataclasses.replace(options, label_type=options.label_type or "multi")
        images = open_image_folder(_images_in(self.data) or self.data, is_labelled=False)
        faces = open_table_file(self.files[0], images, options, counts_unlisted=True)
        faces.has_declared_classes = True
        file = self._split_file()
        if file is None or split == _ALL:
            return faces
        rows = (re.split(r"[\s,;]+", line) for line in read_lines(file))
        wanted = {row[0] for row in rows if row[-1] == _NUMBER_OF_SPLIT[str(split)]}
        indices = np.flatnonzero([name in wanted for name in faces.names.tolist()])
        if not len(indices):
            raise LoaderError(f"{file} puts no image in the split {split!r}.")
        return faces.take(indices)

    def _split_file(self) -> File | None:
        return self.files[0].folder.find_file(*_SPLITS, *(f"../{name}" for name in _SPLITS[2:]))


def _images_in(folder: Folder) -> Folder | None:
    return folder.find(_IMAGES, f"Img/{_IMAGES}")
