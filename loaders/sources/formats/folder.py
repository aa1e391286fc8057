"""Trees of images, on disk or in an archive, ordered and labelled as by torchvision."""

import re

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, format_names, warn
from loaders.sources import listing
from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import Folder
from loaders.sources.options import LABEL_FLAG, SourceOptions
from loaders.sources.registry import LAST_RESORT, FolderFormat, register
from loaders.sources.splits import look_like_splits
from loaders.sources.understanding import FOLDER_NAMES, count_endings, state

IMAGE_FOLDER_NAMES = ("images", "image", "imgs", "img", "jpegimages")
"""What datasets call the folder that has all their images, in lower case."""
_OUTSIDE_CLASSES = "outside the class folders"
_NUMBERED_PART = re.compile(r"(part|batch|shard|chunk|images)[-_ ]?\d+$", re.IGNORECASE)
_MAX_ENDINGS_SHOWN = 6


@register
class ImageFolder(FolderFormat):
    """A folder with a subfolder of images for each class, or with images alone."""

    description = "a folder of images"
    precedence = LAST_RESORT
    option_names = ("split", LABEL_FLAG)

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        return True

    def open(self, split: str | None) -> Catalogue:
        images = open_image_folder(self.data, is_labelled=self.options.label is not False)
        if self.options.label is True and not images.classes:
            raise LoaderError(
                f"No labels were found in or beside {self.data.describe()}. If a file lists them, "
                "use loaders.Table(that_file, root=the_images)."
            )
        state(images, unused=self.data.other_files())
        return images


def open_image_folder(folder: Folder, is_labelled: bool) -> Catalogue:
    """Opens the images in and below a folder. If it `is_labelled`, each subfolder is a class."""
    tree = folder.tree
    if not any(contents.images for contents in tree.values()):
        raise _no_images_error(folder)
    has_classes = is_labelled and folder.image_subfolders()
    images = _open_classes(folder) if has_classes else folder.images()
    images.ignored = listing.count_ignored(tree)
    if has_classes and (loose := listing.split_names(tree[""].images)):
        images.ignored[_OUTSIDE_CLASSES] = len(loose)
        state(images, unused=loose)
        warn(
            f"{folder.path} has {len(loose):,} images {_OUTSIDE_CLASSES}, which are left out. "
            "label=False takes all images, without labels."
        )
    return images


def _open_classes(folder: Folder) -> Catalogue:
    tree = folder.tree
    classes = [name for name in tree[""].subfolders if name in tree]
    label_of = {name: label for label, name in enumerate(classes)}
    labelled = sorted((label_of[name.split("/")[0]], name) for name in tree if name)
    images = folder.images([name for _, name in labelled])
    counts = [tree[name].image_count for _, name in labelled]
    labels = np.repeat([label for label, _ in labelled], counts).astype(np.int64)
    images.add("label", fields.Int(), labels)
    images.classes = classes
    state(images, FOLDER_NAMES)
    _warn_of_doubtful_classes(folder, classes)
    return images


def _no_images_error(folder: Folder) -> LoaderError:
    message = f"{folder.describe()} has no images. "
    if endings := count_endings(folder.other_files()):
        counts = [f"{n:,} with {ending}" for ending, n in endings.most_common(_MAX_ENDINGS_SHOWN)]
        message += f"It has {', '.join(counts)}. "
    return LoaderError(f"{message}An image's name ends in one of {' '.join(listing.EXTENSIONS)}.")


def _warn_of_doubtful_classes(folder: Folder, classes: list[str]) -> None:
    with_others = {name.split("/")[0] for name, contents in folder.tree.items() if contents.others}
    # An empty folder keeps a missing class's label. One with other files may be no class at all.
    if doubtful := sorted(with_others.intersection(classes).difference(folder.image_subfolders())):
        warn(
            f"In {folder.path}, {format_names(doubtful)} has files but no images, and still counts "
            "as a class. If it is not one, move it away."
        )
    has_parts = len(classes) > 1 and (
        any(name.lower() in IMAGE_FOLDER_NAMES for name in classes)
        or all(map(_NUMBERED_PART.search, classes))
    )
    if has_parts or look_like_splits(folder.image_subfolders()):
        warn(
            f"In {folder.path}, {format_names(classes)} are taken as classes. If they are "
            f"{'parts of a dataset' if has_parts else 'splits'}, open each by its own path, or "
            "give label=True for the labels in a file beside them."
        )
