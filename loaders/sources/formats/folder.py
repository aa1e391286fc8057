"""Trees of images, on disk or in an archive, ordered and labelled as by torchvision."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, format_names, warn
from loaders.sources import splits
from loaders.sources.catalogue import Catalogue, FileReader
from loaders.sources.listing import EXTENSIONS, Tree, is_image, passed_over, paths_in, tree_of
from loaders.sources.options import SourceOptions
from loaders.storage.locations import Location
from loaders.storage.strings import Strings

_LOOSE = "outside the class folders"


class Layout(NamedTuple):
    """The folders that hold the samples, in order."""

    places: list[str]
    classes: list[str] | None
    labels: np.ndarray
    ignored: Counter[str]

    def describe(self, catalogue: Catalogue) -> None:
        catalogue.classes, catalogue.ignored = self.classes, self.ignored
        if self.classes:
            catalogue.add("label", fields.Int(), self.labels)


def layout_of(tree: Tree, what: object, is_labelled: bool) -> Layout:
    """A class per subfolder. With no images in any subfolder, there are no labels."""
    counts = {place: folder.images.count("\0") for place, folder in tree.items()}
    ignored, total = passed_over(tree), sum(counts.values())
    if not total:
        names = paths_in(tree, list(tree), "others").split("\0")[:-1]
        endings = Counter(Path(name).suffix or "no ending" for name in names).most_common(6)
        found = f"It has {', '.join(f'{n:,} with {ending}' for ending, n in endings)}. " * bool(
            names
        )
        raise LoaderError(
            f"{what} has no images. {found}An image's name ends in one of {' '.join(EXTENSIONS)}."
        )
    if not is_labelled or counts[""] == total:
        return Layout(sorted(tree), None, np.zeros(0), ignored)
    if counts[""]:
        ignored[_LOOSE] = counts[""]
        warn(
            f"{what} has {counts['']:,} images {_LOOSE}, which are left out. label=False takes all "
            "images, without labels."
        )
    numbers = {
        name: n for n, name in enumerate(name for name in tree[""].subfolders if name in tree)
    }
    found_in = sorted((numbers[place.split("/")[0]], place) for place in tree if place)
    labels = np.repeat([label for label, _ in found_in], [counts[place] for _, place in found_in])
    # An empty folder keeps a missing class's place. One with other files may be no class at all.
    with_others = {label for label, place in found_in if tree[place].others}
    if doubtful := with_others - {label for label, place in found_in if counts[place]}:
        warn(
            f"In {what}, {format_names(name for name, n in numbers.items() if n in doubtful)} has files "
            "but no images, and still counts as a class. If it is none, move it away."
        )
    if splits.look_like_splits(numbers):
        warn(
            f"In {what}, {format_names(numbers)} are taken as classes. If they are splits, open each by "
            "its own path."
        )
    return Layout([place for _, place in found_in], list(numbers), labels.astype(np.int64), ignored)


def open_folder(root: Location, tree: Tree, is_labelled: bool) -> FileReader:
    layout = layout_of(tree, root, is_labelled)
    paths, names = (Strings(paths_in(tree, layout.places, root=top)) for top in (str(root), ""))
    reader = FileReader.of_files(root, paths, names)
    if reader.is_remote:
        reader.places["length"] = [n for place in layout.places for n in tree[place].image_bytes]
    layout.describe(reader)
    return reader


def images_among(members: Catalogue) -> Catalogue:
    tree = tree_of(members.names.tolist())
    return _named(members, "", paths_in(tree, layout_of(tree, members.path, False).places))


def _named(members: Catalogue, top: str, names: str) -> Catalogue:
    numbers = {name: n for n, name in enumerate(members.names.tolist())}
    if len(numbers) < len(members):
        counts = Counter(name for name in members.names.tolist() if is_image(name))
        for twice in [name for name, count in counts.items() if count > 1][:1]:
            raise LoaderError(f"{members.path} has more than one {twice}.")
    images = members.take(np.array([numbers[top + name] for name in names.split("\0")[:-1]]))
    images.names = Strings(names)
    return images


def as_tree(members: Catalogue, options: SourceOptions) -> Catalogue:
    """An archive's images, as if it were unpacked.

    Folders that wrap all else are looked through.
    """
    tree, top = tree_of(members.names.tolist()), ""
    found_splits: list[str] = []
    while True:
        below = tree[""].subfolders
        if not found_splits and splits.are_splits(below):
            found_splits, name = below, splits.chosen(members.path, below, options.split)
        elif (
            len(below) == 1
            and not tree[""].images
            and (not found_splits or tree[below[0]].subfolders)
        ):
            name = below[0]
        else:
            break
        hidden = tree[""].hidden
        tree = {
            p[len(name) + 1 :]: folder
            for p, folder in tree.items()
            if f"{p}/".startswith(f"{name}/")
        }
        top, tree[""] = f"{top}{name}/", tree[""]._replace(hidden=hidden)
    layout = layout_of(tree, members.path, options.label is not False)
    images = _named(members, top, paths_in(tree, layout.places))
    images.splits = found_splits
    layout.describe(images)
    return images
