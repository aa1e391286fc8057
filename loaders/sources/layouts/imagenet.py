"""ImageNet as it is distributed: its archives, and its flat validation folder with a list.

formats/tar.py reads the tar of tars.
"""

import dataclasses
import io
import re

from loaders.errors import LoaderError
from loaders.records.base import Source
from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.formats.table import open_table_file
from loaders.sources.formats.tar import folder_of_tar
from loaders.sources.labels import add_labels
from loaders.sources.lists import read_lines, required_file
from loaders.sources.opening import locate, open_data
from loaders.sources.options import ALL_OPTIONS, LABEL_FLAG, SourceOptions
from loaders.sources.paths import FileStart
from loaders.sources.registry import (
    FileFormat,
    LabelsBeside,
    PublishedLayout,
    register,
)
from loaders.sources.understanding import state
from loaders.storage.locations import location

_DEVKIT = "ILSVRC2012_devkit_t12"
_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_KAGGLE_LIST = "LOC_val_solution.csv"
_VALIDATION_IMAGE = re.compile(r"ILSVRC2012_val_(\d{8})\.")
_KAGGLE_DATA = ("ILSVRC/Data/CLS-LOC", "Data/CLS-LOC", "CLS-LOC")
_WAYS_UP = ["../" * levels for levels in range(5)]


@register
class ImageNetDownload(PublishedLayout):
    """The folder into which the archives were downloaded, or Kaggle's copy was unpacked."""

    description = "ImageNet's layout"
    precedence = 14
    option_names = ALL_OPTIONS

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        is_unpacked = folder.find("train", "val")
        return bool(folder.find(*_KAGGLE_DATA) or (_archives_in(folder) and not is_unpacked))

    def splits(self) -> list[str]:
        data = self.data.find(*_KAGGLE_DATA)
        return data.entries.subfolders if data else list(_archives_in(self.data))

    def open(self, split: str | None) -> Source:
        assert split is not None
        options = self.options
        if split == "val" and options.label is None and _list_near(self.data):
            options = dataclasses.replace(options, label=True)
        if data := self.data.find(*_KAGGLE_DATA):
            return open_data(data.child(split, is_split=True), options)
        return open_data(self.data.path / _archives_in(self.data)[split], options)


def _archives_in(folder: Folder) -> dict[str, str]:
    names = {split: f"ILSVRC2012_img_{split}.tar" for split in ("train", "val")}
    return {split: name for split, name in names.items() if name in folder.entries.files}


@register
class ImageNetValidation(LabelsBeside):
    """Its classes are WordNet ids, sorted as those of the training folder are."""

    description = "ImageNet's flat validation folder"
    precedence = 81
    option_names = ("split", LABEL_FLAG)

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        if not _VALIDATION_IMAGE.match(folder.tree[""].images):
            return []
        file = _list_near(folder)
        return [file] if file else []

    def open(self, split: str | None) -> Catalogue:
        [file] = self.files
        images = open_image_folder(self.data, is_labelled=False)
        if file.name == _KAGGLE_LIST:
            return open_table_file(file, images, self.options, counts_unlisted=True)
        return _with_ground_truth(images, _unpacked(file))


@register
class GroundTruthFile(FileFormat):
    """The development kit's list, given by its own path."""

    description = "ImageNet's list of validation classes"
    precedence = 24
    option_names = ("root",)

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return file.has_suffix(_TRUTH.lower())

    def open(self, split: str | None) -> Catalogue:
        path = location(self.data.paths[0])
        if self.options.root is None:
            raise LoaderError(
                f"{path} names no images. Give them too: "
                f"loaders.Dataset({str(path)!r}, root='the folder or the tar of the images')."
            )
        images = open_data(locate("root", self.options.root), SourceOptions(label=False))
        assert isinstance(images, Catalogue)
        images.offer = None
        return _with_ground_truth(images, File.at(path))


def _list_near(folder: Folder) -> File | None:
    names = (
        _KAGGLE_LIST,
        f"{_DEVKIT}/data/{_TRUTH}",
        f"data/{_TRUTH}",
        _TRUTH,
        f"{_DEVKIT}.tar.gz",
    )
    return folder.find_file(*(up + name for up in _WAYS_UP for name in names))


def _unpacked(file: File) -> File:
    """Gives the list itself, of which this may be the development kit's archive."""
    if file.name == _TRUTH:
        return file
    path = file.folder.path / file.name
    return required_file(folder_of_tar(path), f"{_DEVKIT}/data/{_TRUTH}")


def _with_ground_truth(images: Catalogue, truth: File) -> Catalogue:
    """Labels the images. The list's nth line is for image n, and has ids that meta.mat explains."""
    wordnet_ids = _read_wordnet_ids(truth)
    ids = dict(enumerate(read_lines(truth), 1))
    numbers = [_VALIDATION_IMAGE.search(name) for name in images.names.tolist()]
    labels = [
        wordnet_ids.get(ids.get(int(number[1]), "")) if number else None for number in numbers
    ]
    if not any(labels):
        raise LoaderError(f"{truth} gives no class for any image of {images.path}.")
    add_labels(images, labels, "class", sorted(wordnet_ids.values()))
    images.has_declared_classes = True
    state(images, f"{_TRUTH} and meta.mat")
    return images


def _read_wordnet_ids(truth: File) -> dict[str, str]:
    from scipy.io import loadmat

    meta = truth.folder.find_file("meta.mat")
    if meta is None:
        raise LoaderError(
            f"The numbers in {truth} are in an order of their own, and not in that of the training "
            "folders. Put the development kit's meta.mat beside it, which translates them."
        )
    try:
        synsets = loadmat(io.BytesIO(meta.read()), simplify_cells=True)["synsets"]
        return {str(int(s["ILSVRC2012_ID"])): s["WNID"] for s in synsets if not s["num_children"]}
    except LoaderError:
        raise
    except Exception as error:  # SciPy raises errors of many types for a damaged file.
        raise LoaderError(f"{meta} is not the development kit's file: {error!r:.100}") from error
