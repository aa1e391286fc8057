"""Trees of images, on disk or in an archive, ordered and labelled as by torchvision."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, format_names, warn
from loaders.sources import listing
from loaders.sources.catalogue import Catalogue, FileReader
from loaders.sources.listing import Tree
from loaders.sources.options import LABEL_FALSE, SourceOptions
from loaders.sources.paths import Folder
from loaders.sources.registry import LAST_RESORT, FolderFormat, register
from loaders.sources.splits import are_splits, look_like_splits
from loaders.storage.strings import Strings

_OUTSIDE_CLASSES = "outside the class folders"
_MAX_ENDINGS_SHOWN = 6


@register
class ImageFolder(FolderFormat):
    """A folder with a subfolder of images for each class, or with images alone."""

    description = "a folder of images"
    precedence = LAST_RESORT
    option_names = ("split", LABEL_FALSE)

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        return True

    def open(self, split: str | None) -> FileReader:
        return open_image_folder(self.data, is_labelled=self.options.label is not False)


def open_image_folder(folder: Folder, is_labelled: bool) -> FileReader:
    """Opens the images in and below a folder."""
    tree = folder.tree
    layout = _class_layout(tree, folder.path, is_labelled)
    paths = Strings(listing.joined_image_paths(tree, layout.folders, root=str(folder.path)))
    names = Strings(listing.joined_image_paths(tree, layout.folders))
    reader = FileReader.of_files(folder.path, paths, names)
    if reader.is_remote:
        sizes_bytes = [size for name in layout.folders for size in tree[name].image_bytes]
        reader.places["length"] = sizes_bytes
    layout.add_labels_to(reader)
    return reader


class ArchiveTree:
    """The members of a zip or tar archive, read as if they were unpacked into a folder.

    Folders that wrap everything else, as in photos/train/cat/1.jpg, are looked through.
    """

    def __init__(self, members: Catalogue) -> None:
        self._members = members
        self._tree = listing.tree_of(members.names.tolist())
        self._top = ""
        """The outermost folder that holds splits, images or more than one folder."""
        while not self.splits() and (child := self._only_child(self._top)):
            self._top = child

    def splits(self) -> list[str]:
        """Names the splits, if the archive has a folder for each."""
        subfolders = self._tree[self._top].subfolders
        return subfolders if are_splits(subfolders) else []

    def open(self, split: str | None, is_labelled: bool) -> Catalogue:
        """Opens the images of one of `splits()`, or all images if there are none."""
        top = self._top
        if split is not None:
            top = _join(top, split)
            # A split may have one class only, so a folder of images in it is no wrapper.
            while (child := self._only_child(top)) and self._tree[child].subfolders:
                top = child
        tree = self._tree_below(top)
        layout = _class_layout(tree, self._members.path, is_labelled)
        images = self._take(top, listing.joined_image_paths(tree, layout.folders))
        layout.add_labels_to(images)
        return images

    def all_images(self) -> Catalogue:
        """Lists every image by its whole path, without labels."""
        layout = _class_layout(self._tree, self._members.path, is_labelled=False)
        return self._take("", listing.joined_image_paths(self._tree, layout.folders))

    def _only_child(self, folder: str) -> str | None:
        """Returns the path of a folder's subfolder, if it has one alone and no images."""
        contents = self._tree[folder]
        if len(contents.subfolders) == 1 and not contents.images:
            return _join(folder, contents.subfolders[0])
        return None

    def _tree_below(self, top: str) -> Tree:
        prefix = _join(top, "")
        tree = {
            name[len(prefix) :]: contents
            for name, contents in self._tree.items()
            if f"{name}/".startswith(prefix)
        }
        tree[""] = tree[""]._replace(hidden=self._tree[""].hidden)  # The root counts them all.
        return tree

    def _take(self, top: str, joined_names: str) -> Catalogue:
        """Picks members by their paths from `top`, which become their names."""
        member_names = self._members.names.tolist()
        numbers = {name: n for n, name in enumerate(member_names)}
        if len(numbers) < len(member_names):
            for name, count in Counter(filter(listing.is_image, member_names)).items():
                if count > 1:
                    raise LoaderError(f"{self._members.path} has more than one {name}.")
        prefix = _join(top, "")
        chosen = [numbers[prefix + name] for name in listing.split_names(joined_names)]
        images = self._members.take(np.array(chosen))
        images.names = Strings(joined_names)
        return images


def member_name(name: str) -> str:
    """Drops the empty and "." parts from a path in an archive."""
    return "/".join(part for part in name.split("/") if part not in ("", "."))


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


class _ClassLayout(NamedTuple):
    """Which folders of a tree hold the samples, and what their labels are."""

    folders: list[str]
    """In the order of the samples."""
    classes: list[str] | None
    labels: np.ndarray
    ignored: Counter[str]

    def add_labels_to(self, catalogue: Catalogue) -> None:
        catalogue.classes = self.classes
        catalogue.ignored = self.ignored
        if self.classes:
            catalogue.add("label", fields.Int(), self.labels)


def _class_layout(tree: Tree, data_name: object, is_labelled: bool) -> _ClassLayout:
    """Takes each subfolder as a class. With no images in any subfolder, there are no labels."""
    image_counts = {name: contents.image_count for name, contents in tree.items()}
    ignored = listing.count_ignored(tree)
    total = sum(image_counts.values())
    if not total:
        raise _no_images_error(tree, data_name)
    loose_images = image_counts[""]
    if not is_labelled or loose_images == total:
        return _ClassLayout(sorted(tree), None, np.zeros(0), ignored)
    if loose_images:
        ignored[_OUTSIDE_CLASSES] = loose_images
        warn(
            f"{data_name} has {loose_images:,} images {_OUTSIDE_CLASSES}, which are left out. "
            "label=False takes all images, without labels."
        )

    classes = [name for name in tree[""].subfolders if name in tree]
    label_of = {name: label for label, name in enumerate(classes)}
    labelled = sorted((label_of[folder.split("/")[0]], folder) for folder in tree if folder)
    folders = [folder for _, folder in labelled]
    counts = [image_counts[folder] for folder in folders]
    labels = np.repeat([label for label, _ in labelled], counts).astype(np.int64)
    _warn_of_doubtful_classes(tree, classes, data_name)
    return _ClassLayout(folders, classes, labels, ignored)


def _no_images_error(tree: Tree, data_name: object) -> LoaderError:
    message = f"{data_name} has no images. "
    if names := listing.other_files(tree, list(tree)):
        endings = Counter(Path(name).suffix or "no ending" for name in names)
        counts = [f"{n:,} with {ending}" for ending, n in endings.most_common(_MAX_ENDINGS_SHOWN)]
        message += f"It has {', '.join(counts)}. "
    return LoaderError(f"{message}An image's name ends in one of {' '.join(listing.EXTENSIONS)}.")


def _warn_of_doubtful_classes(tree: Tree, classes: list[str], data_name: object) -> None:
    with_images = {name.split("/")[0] for name, contents in tree.items() if contents.images}
    with_others = {name.split("/")[0] for name, contents in tree.items() if contents.others}
    # An empty folder keeps a missing class's label. One with other files may be no class at all.
    doubtful = [name for name in classes if name in with_others and name not in with_images]
    if doubtful:
        warn(
            f"In {data_name}, {format_names(doubtful)} has files but no images, and still counts "
            "as a class. If it is not one, move it away."
        )
    if look_like_splits(classes):
        warn(
            f"In {data_name}, {format_names(classes)} are taken as classes. If they are splits, "
            "open each by its own path."
        )
