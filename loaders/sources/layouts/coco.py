"""COCO: a JSON file for each split, with its images' boxes, outlines or captions."""

import json
import re
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, import_optional
from loaders.imaging import annotations
from loaders.sources.catalogue import Catalogue, Companion, ImageFacts, Offer
from loaders.sources.companions import BoxRows, checked_size
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.formats.table import images_in
from loaders.sources.labels import add_extra_field
from loaders.sources.lists import check_extras, listed_images, pick_listed, read_json
from loaders.sources.options import LABEL_FLAG, SourceOptions
from loaders.sources.paths import FileStart
from loaders.sources.registry import FileFormat, LabelsBeside, PublishedLayout, register
from loaders.sources.splits import split_in_name
from loaders.sources.understanding import state
from loaders.storage.checksum import digest
from loaders.storage.locations import location

_OPTIONS = ("split", "extra", LABEL_FLAG)
_SPLIT_FILE = re.compile(r"(?:instances_)?((?:train|val|test)[a-z]*\d*)\.json", re.IGNORECASE)
_BESIDE_IMAGES = ("_annotations.coco.json", "annotations.json", "labels.json", "result.json")
_UNZIPPED_ANNOTATIONS = "../annotations_trainval2017/annotations/"
_OWN_CLASS_COUNT = 80
_PROBED_BYTES = 1 << 16


@register
class CocoFolder(PublishedLayout):
    """The folder that has annotations/, and the images of each split."""

    description = "COCO's layout"
    precedence = 16  # After YOLO, whose copy of COCO has the JSON of one split too.
    option_names = _OPTIONS

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        # With folders called train and val, each opens as images alone, and offers its boxes.
        return bool(_split_files(folder)) and not folder.find("train", "val")

    def splits(self) -> list[str]:
        named = {*_split_files(self.data), *filter(split_in_name, self.data.entries.subfolders)}
        return sorted(named)

    def open(self, split: str | None) -> Catalogue:
        assert split is not None
        if file := _split_files(self.data).get(split):
            return _open(file, None, self.options)
        if not split.lower().startswith("test") and self.options.label is not False:
            raise LoaderError(
                f"{self.data.describe('annotations')} has no instances_{split}.json. label=False "
                "takes the images alone."
            )
        return open_image_folder(self.data.child(split), is_labelled=False)


@register
class CocoBeside(LabelsBeside):
    """One split's images, such as val2017/, or a labelling tool's export."""

    description = "images with COCO's JSON"
    precedence = 76
    option_names = _OPTIONS

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        names = (f"instances_{folder.name}.json", f"{folder.name}.json")
        places = ("../", "../annotations/", "../../annotations/", _UNZIPPED_ANNOTATIONS)
        above = (place + name for place in places for name in names)
        file = folder.find_file(*_BESIDE_IMAGES, "annotations/instances_default.json", *above)
        start = file.read(_PROBED_BYTES) if file else b""
        is_coco = b'"file_name"' in start or b'"bbox"' in start or b'"categories"' in start
        return [file] if file and is_coco else []

    def open(self, split: str | None) -> Catalogue:
        return _open(self.files[0], self.data, self.options)


@register
class CocoFile(FileFormat):
    """The JSON file, given by its own path."""

    description = "COCO's JSON"
    precedence = 25
    option_names = ("root", *_OPTIONS)

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return file.has_suffix(".json") and not re.match(rb"[^{\[]*\[|.*\}\s*\n\s*\{", file.start)

    def open(self, split: str | None) -> Catalogue:
        return _open(File.at(location(self.data.paths[0])), None, self.options)


def _split_files(folder: Folder) -> dict[str, File]:
    """Finds the file of each split, such as val2017."""
    found = folder.find("annotations")
    if found is None:
        return {}
    matches = filter(None, map(_SPLIT_FILE.fullmatch, found.entries.files))
    return {match[1]: File(found, match[0]) for match in matches}


def _open(file: File, images_folder: Folder | None, options: SourceOptions) -> Catalogue:
    check_extras(options.extra, ["mask", "captions"], "COCO's layout")
    document = _Document(file)
    if options.root is not None:
        images = pick_listed(images_in(options.root), document.names)
    else:
        images = listed_images(images_folder or _images_of(file), document.names)
    extra = list(options.extra or ())
    if options.label is not False and document.classes:
        images.classes = document.classes
        # COCO itself lists all classes in every file, and its training file takes long to read.
        images.has_declared_classes = len(document.classes) == _OWN_CLASS_COUNT
        images.add_companion("boxes", BoxRows.field, document.boxes())
        crowds = f", less {document.crowds:,} boxes of crowds" if document.crowds else ""
        state(images, file.name + crowds)
    elif options.label is not False and any(document.annotations):
        extra = ["captions"]
    if "mask" in extra:
        masks = document.masks()
        images.add_companion("mask", masks.field, masks)
    if "captions" in extra:
        add_extra_field(images, "captions", _captions(file, document))
    if not extra and document.has_outlines():
        images.offer = Offer(f"{file.name} has outlines", {"extra": ["mask"]}, is_notice=False)
    return images


def _images_of(file: File) -> Folder:
    split = file.name.removesuffix(".json").rpartition("_")[2]
    names = (split, f"images/{split}", "images", "data")
    near = [f"../{name}" for name in names] if file.folder.name == "annotations" else []
    found = file.folder.find(*near, *names)
    if found is None and not file.folder.image_subfolders() and not file.folder.tree[""].images:
        raise LoaderError(
            f"The images of {file} were not found: there is no folder {split} or images. Use "
            f"loaders.Dataset({str(file)!r}, root='the folder or the archive of the images')."
        )
    return found or file.folder


def _captions(file: File, document: "_Document") -> list[list[str]]:
    other = file.folder.find_file(file.name.replace("instances", "captions"))
    described = _Document(other) if other and other.name != file.name else document
    captions = {
        name: [found["caption"] for found in own if "caption" in found]
        for name, own in zip(described.names, described.annotations, strict=True)
    }
    if not any(captions.values()):
        raise LoaderError(f"There are no captions in or beside {file}.")
    return [captions.get(name, []) for name in document.names]


class _Document:
    """One JSON file. Images and classes are in the order of their ids, as in torchvision."""

    def __init__(self, file: File) -> None:
        self._file = file
        document = read_json(file)
        try:
            images = sorted(document["images"], key=lambda image: image["id"])
            categories = sorted(document.get("categories", []), key=lambda found: found["id"])
            self.names = [str(image["file_name"]).replace("\\", "/") for image in images]
            self.sizes = [(int(im.get("height") or 0), int(im.get("width") or 0)) for im in images]
            self.classes = [str(category["name"]) for category in categories]
            self._label_of = {category["id"]: label for label, category in enumerate(categories)}
            by_id: dict[Any, list[Any]] = {image["id"]: [] for image in images}
            if len(by_id) < len(images):
                raise ValueError("two images have one id")
            for annotation in document.get("annotations", []):
                by_id[annotation["image_id"]].append(annotation)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise self._error(error) from error
        self.annotations = list(by_id.values())
        self.crowds = sum(bool(found.get("iscrowd")) for own in by_id.values() for found in own)

    def has_outlines(self) -> bool:
        return any(found.get("segmentation") for own in self.annotations for found in own)

    def boxes(self) -> BoxRows:
        def row(annotation: dict[str, Any]) -> tuple[float, ...]:
            left, top, width, height = map(float, annotation["bbox"])
            return left, top, left + width, top + height, self._label_of[annotation["category_id"]]

        try:
            rows = [[row(a) for a in own if not a.get("iscrowd")] for own in self.annotations]
        except (LookupError, TypeError, ValueError) as error:
            raise self._error(error) from error
        return BoxRows(rows, self.sizes)

    def masks(self) -> "_Outlines":
        import_optional("pycocotools.mask", "coco", "Drawing COCO's masks")
        if not self.has_outlines():
            raise LoaderError(f"{self._file} has no outlines, so it gives no masks.")
        try:
            outlines = [
                [
                    (self._label_of[a["category_id"]], a["segmentation"])
                    for a in own
                    if a["segmentation"]
                ]
                for own in self.annotations
            ]
        except LookupError as error:
            raise self._error(error) from error
        texts = [json.dumps(pair) for pair in zip(self.sizes, outlines, strict=True)]
        return _Outlines(np.array(texts, object), len(self.classes))

    def _error(self, error: Exception) -> LoaderError:
        cause = f"it lacks {error!s:.80}" if isinstance(error, KeyError) else f"{error!s:.80}"
        return LoaderError(f"{self._file} is not in COCO's format: {cause}.")


class _Outlines(Companion):
    """Masks that are drawn as they are read. A pixel is its class's label plus 1, or else 0."""

    def __init__(self, texts: np.ndarray, classes: int) -> None:
        self._texts = texts
        self._classes = classes
        self.field = fields.Mask("uint8" if classes < 255 else "uint16")

    def read(self, index: int, image: Callable[[], ImageFacts]) -> bytes:
        from pycocotools import mask as coco

        size, outlines = json.loads(self._texts[index])
        size = checked_size("outlines are", size, image().size)
        ids = np.zeros(size, self.field.dtype)
        try:
            for label, outline in outlines:
                if isinstance(outline, list):
                    outline = coco.merge(coco.frPyObjects(outline, *size))
                elif isinstance(outline["counts"], list):
                    outline = coco.frPyObjects(outline, *size)
                new_label = label if self.new_labels is None else self.new_labels[label]
                ids[coco.decode(outline) > 0] = new_label + 1
        except Exception as error:  # The library raises plain Exceptions.
            raise LoaderError(f"one of its outlines cannot be drawn: {error!s:.80}") from error
        return annotations.encode_mask(ids, size)

    def take(self, indices: np.ndarray) -> Self:
        part = type(self)(self._texts[indices], self._classes)
        part.new_labels = self.new_labels
        return part

    def fingerprint(self) -> str:
        return digest(self._texts.tolist())
