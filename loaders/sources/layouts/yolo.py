"""YOLO: a text file of boxes for each image, in labels/ beside images/ or beside the image."""

import contextlib
import math
import re
from typing import Any

from loaders.errors import LoaderError
from loaders.sources.catalogue import Catalogue
from loaders.sources.companions import BoxRows
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.listing import split_names
from loaders.sources.lists import listed_images, read_lines, read_text, stem_of
from loaders.sources.options import LABEL_FLAG, SourceOptions
from loaders.sources.pairing import pick_files
from loaders.sources.paths import FileStart
from loaders.sources.registry import FileFormat, LabelsBeside, PublishedLayout, register
from loaders.sources.splits import split_in_name
from loaders.sources.understanding import state
from loaders.storage.locations import location

_OPTIONS = ("split", LABEL_FLAG)
_YAML = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels", "labels/classes.txt")
_BOX_LINE = re.compile(rb"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")
_MAX_SHARE_OF_SIDE = 1.5
"""A coordinate is a share of the image's side. One far beyond 1 is in pixels."""
_PROBED_FILES = 16
_PROBED_BYTES = 1 << 10


@register
class YoloFolder(PublishedLayout):
    """A folder with a YAML file that names its splits, or with images/ and labels/."""

    description = "YOLO's layout"
    precedence = 15
    option_names = _OPTIONS

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        images, labels = folder.find("images"), folder.find("labels")
        if images and labels and labels.other_files():
            # Other datasets keep their lists in a folder called labels.
            stems = {name.removesuffix(".txt") for name in labels.other_files()}
            return not stems.isdisjoint(map(stem_of, images.images().names.tolist()))
        config = _config_in(folder)
        # With flat folders called train and val, each opens as images alone, and offers its boxes.
        return bool(config and folder.find("train/images", "train/labels"))

    def splits(self) -> list[str]:
        return list(_splits_of(self.data, _config_in(self.data)))

    def open(self, split: str | None) -> Catalogue:
        return _open(self.data, _config_in(self.data), split, self.options)


@register
class YoloFile(FileFormat):
    """The YAML file, given by its own path."""

    description = "YOLO's layout"
    precedence = 26
    option_names = _OPTIONS

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return file.has_suffix(*_YAML)

    def splits(self) -> list[str]:
        file = File.at(location(self.data.paths[0]))
        splits = _splits_of(file.folder, _read_config(file))
        if not splits:
            raise LoaderError(f"{file} names no folder or list of images that lies beside it.")
        return list(splits)

    def open(self, split: str | None) -> Catalogue:
        file = File.at(location(self.data.paths[0]))
        return _open(file.folder, _read_config(file), split, self.options)


@register
class YoloBeside(LabelsBeside):
    """One split's images, such as images/train, or images with their labels among them."""

    description = "images with YOLO's labels"
    precedence = 77
    option_names = _OPTIONS

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        folder = _with_the_images(folder)
        labels = _labels_of(folder)
        texts = {name for name in labels.entries.files if name.endswith(".txt")}
        stems = map(stem_of, split_names(folder.tree[""].images) if texts else ())
        names = sorted(texts.intersection(f"{stem}.txt" for stem in stems))[:_PROBED_FILES]
        starts = {name: labels.read(name, _PROBED_BYTES) for name in names}
        filled = [name for name, start in starts.items() if start.strip()]
        are_boxes = filled and all(_BOX_LINE.match(starts[name]) for name in filled)
        return [File(labels, filled[0])] if are_boxes else []

    def open(self, split: str | None) -> Catalogue:
        folder = _with_the_images(self.data)
        return _with_boxes(open_image_folder(folder, is_labelled=False), folder, folder, None)


def _with_the_images(folder: Folder) -> Folder:
    """Gives the one subfolder that has images, such as CVAT's obj_train_data, or else itself."""
    names = folder.image_subfolders()
    return folder.child(names[0]) if len(names) == 1 and not folder.tree[""].images else folder


def _labels_of(images: Folder) -> Folder:
    """Finds the folder whose path has labels in place of images, or else gives the images' own."""
    names = ["../labels"] if images.name.lower() == "images" else []
    if images.parent and images.parent.name.lower() == "images":
        names.append(f"../../labels/{images.name}")
    return images.find(*names) or images


def _config_in(folder: Folder) -> dict[str, Any] | None:
    """Finds the YAML file that has the names. Any other, even a damaged one, is passed over."""
    names = [name for name in folder.entries.files if name.endswith(_YAML)]
    for name in sorted(names, key=lambda name: not name.startswith("data")):
        with contextlib.suppress(LoaderError):
            if "names" in (config := _read_config(File(folder, name))):
                return config
    return None


def _read_config(file: File) -> dict[str, Any]:
    import yaml

    try:
        config = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise LoaderError(
            f"{file} is not valid YAML: {' '.join(str(error).split()):.200}"
        ) from error
    return config if isinstance(config, dict) else {}


def _splits_of(root: Folder, config: dict[str, Any] | None) -> dict[str, Folder | File]:
    """Finds each split's folder of images, or its list of them."""
    splits: dict[str, Folder | File] = {}
    for split in ("train", "val", "test"):
        path = (config or {}).get(split)
        if isinstance(path, list):
            if len(path) > 1:
                raise LoaderError(
                    f"In {root.describe()}, the split {split} has several folders. Open each by "
                    "its own path with label=True, and join their record files with loaders.join."
                )
            path = path[0] if path else None
        # The paths are often those of another machine, so ever shorter ends of them are tried.
        parts = str(path).replace("\\", "/").strip("/").split("/") if path else []
        ends = ["/".join(parts[n:]) for n in range(len(parts)) if parts[n] != ".."]
        if split_in_name(str(path)):
            ends = [end for end in ends if split_in_name(end)]
        if found := root.find(*ends) or root.find_file(*ends):
            splits[split] = found
    if splits or (images := root.find("images")) is None:
        return splits
    labelled = (name for name in images.entries.subfolders if root.find(f"labels/{name}"))
    return {name: images.child(name) for name in labelled}


def _open(
    root: Folder, config: dict[str, Any] | None, split: str | None, options: SourceOptions
) -> Catalogue:
    found = _splits_of(root, config)[split] if split else root.find("images")
    assert found
    if isinstance(found, File):
        lines = [line.replace("\\", "/").rpartition("images/")[2] for line in read_lines(found)]
        folder = root.find("images") or root
        images = listed_images(folder, lines)
    else:
        folder = found.find("images") or found
        images = open_image_folder(folder, is_labelled=False)
    if options.label is False:
        return images
    return _with_boxes(images, folder, root, config)


def _description_of(root: Folder) -> dict[str, Any]:
    """Finds the YAML file near a folder, or else a list of names that can stand for it."""
    for above in filter(None, map(root.find, (".", "..", "../.."))):
        if config := _config_in(above):
            return config
        if file := above.find_file(*_NAME_LISTS):
            return {"names": read_lines(file)}
    return {}


def _class_names(names: Any) -> list[str] | None:
    if isinstance(names, dict):
        by_label = {str(label): str(name) for label, name in names.items()}
        if set(by_label) != set(map(str, range(len(names)))):
            raise LoaderError(f"YOLO's names must be numbered from 0, and they are {names!r:.80}.")
        return [by_label[str(label)] for label in range(len(names))]
    return list(map(str, names)) if isinstance(names, list) else None


def _with_boxes(
    images: Catalogue, folder: Folder, root: Folder, config: dict[str, Any] | None
) -> Catalogue:
    """Adds the field "boxes" to a folder's images. As in YOLO, one without a file has none."""
    labels, config = _labels_of(folder), config or _description_of(root)
    classes = _class_names(config.get("names"))
    class_count, has_keypoints = len(classes) if classes else math.inf, "kpt_shape" in config
    names = [name for name in labels.other_files() if name.endswith(".txt")]
    number_of = {name: number for number, name in enumerate(names)}
    numbers = [number_of.get(f"{stem_of(name)}.txt") for name in images.names.tolist()]
    lacking = numbers.count(None)
    if lacking == len(numbers):
        raise LoaderError(
            f"{labels.describe()} has no image's file, such as {stem_of(images.name(0))}.txt. "
            "label=False takes the images alone."
        )
    rows: list[list[list[float]]] = [[] for _ in numbers]
    files = pick_files(labels.files(names), numbers, "it has no file of labels")
    for index, content in files.read_all().items():
        lines = filter(str.strip, content.decode("utf-8-sig", "replace").splitlines())
        try:
            rows[index] = [_box(line, class_count, has_keypoints) for line in lines]
        except LoaderError as error:
            images.problems.setdefault(index, str(error))
    images.add_companion("boxes", BoxRows.field, BoxRows(rows, sizes=None))
    images.classes, images.has_declared_classes = classes, True
    background = f"; {lacking:,} images have none, and so no boxes" if lacking else ""
    state(images, f"a text file for each image{background}")
    return images


def _box(line: str, class_count: float, has_keypoints: bool) -> list[float]:
    """Reads a class and then a centre, a width and a height, or the corners of an outline."""
    try:
        label, *values = map(float, line.split())
    except ValueError:
        values = []
    # A keypoint is two coordinates, and may have a visibility, which no coordinate's 2 can be.
    if has_keypoints or (len(values) % 3 == 1 and 2 in values[6::3]):
        values = values[:4]
    is_outline = len(values) > 4 and len(values) % 2 == 0
    if not (len(values) == 4 or is_outline):
        raise LoaderError(f"its line of labels {line!r:.60} is no class with a box or an outline")
    if max(values) > _MAX_SHARE_OF_SIDE:
        raise LoaderError(f"its box {line!r:.60} is not in shares of the image's sides")
    if not label.is_integer() or not 0 <= label < class_count:
        raise LoaderError(f"it has the class {label:g}, which is not among the names")
    if is_outline:
        xs, ys = values[::2], values[1::2]
        return [min(xs), min(ys), max(xs), max(ys), label]
    x, y, width, height = values
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2, label]
