"""Pascal VOC: a palette mask or an XML file of boxes for each image, and a list for each split."""

import re
from xml.etree import ElementTree

from loaders.errors import LoaderError
from loaders.imaging.annotations import Size
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.companions import BoxRows
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.lists import check_extras, listed_images, read_lines, stem_of
from loaders.sources.options import LABEL_FLAG
from loaders.sources.pairing import add_image_files, pick_files
from loaders.sources.registry import LabelsBeside, PublishedLayout, register
from loaders.sources.understanding import state

_IMAGES = ("JPEGImages", "images")
_MASKS = "SegmentationClass"
_SPLITS = ("train", "val", "trainval", "test")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROOT_TAG = re.compile(rb"<annotation[\s>]")
_PROBED_BYTES = 1 << 10
_NamedBox = tuple[float, float, float, float, str]


@register
class Voc(PublishedLayout):
    """It gives masks if it has them, unless the option `label` is "boxes".

    The two tasks have lists of their own, since only some images have a mask.
    """

    description = "Pascal VOC's layout"
    precedence = 17
    option_names = ("split", "label", "extra", "mask")

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        xml = folder.find("Annotations")
        has_xml = xml and any(name.endswith(".xml") for name in xml.entries.files)
        return bool(folder.find(*_IMAGES) and (has_xml or folder.find(_MASKS)))

    def splits(self) -> list[str]:
        names = dict.fromkeys([*_SPLITS, *filter(None, [self.wanted_split])])  # Such as train_aug.
        return [split for split in names if self._list(split)]

    def open(self, split: str | None) -> Catalogue:
        options, masks = self.options, self._masks()
        check_extras([*options.label_names, *(options.extra or ())], ["boxes"], self.description)
        photos, xml = self.data.find(*_IMAGES), self.data.find("Annotations")
        assert photos
        if split and (file := self._list(split)):
            images = listed_images(photos, [line.split()[0] for line in read_lines(file)])
        elif masks:
            images = listed_images(photos, list(map(stem_of, masks.images().names.tolist())))
        else:
            images = open_image_folder(photos, is_labelled=False)
        if masks and options.label is not False:
            files = listed_images(masks, list(map(stem_of, images.names.tolist())), "mask")
            add_image_files(images, "mask", files, is_mask=True)
            state(images, f"the masks in {masks.name}")
        if options.extra or not (masks or options.label is False):
            if xml is None:
                raise LoaderError(f"{self.data.describe()} has no folder Annotations, so no boxes.")
            _add_boxes(images, xml)
        elif xml:
            images.offer = Offer("Annotations has boxes", {"extra": ["boxes"]}, is_notice=False)
        return images

    def _masks(self) -> Folder | None:
        if self.options.label_names:
            return None
        masks = self.data.find(self.options.mask or _MASKS)
        if self.options.mask and masks is None:
            raise LoaderError(f"{self.data.describe()} has no folder {self.options.mask} of masks.")
        return masks

    def _list(self, split: str) -> File | None:
        task = "Segmentation" if self._masks() else "Main"
        return self.data.find_file(f"ImageSets/{task}/{split}.txt")


@register
class VocBeside(LabelsBeside):
    """Images with their XML files among them, as labelling tools save them."""

    description = "images with Pascal VOC's XML"
    precedence = 78
    option_names = ("split", LABEL_FLAG)

    @classmethod
    def label_files(cls, folder: Folder) -> list[File]:
        xml = folder.find("../Annotations") if folder.name in _IMAGES else None
        for holder in filter(None, (folder, xml)):
            name = next((name for name in holder.entries.files if name.endswith(".xml")), None)
            if (
                name
                and folder.tree[""].images
                and _ROOT_TAG.search(holder.read(name, _PROBED_BYTES))
            ):
                return [File(holder, name)]
        return []

    def open(self, split: str | None) -> Catalogue:
        images = open_image_folder(self.data, is_labelled=False)
        _add_boxes(images, self.files[0].folder)
        return images


def _add_boxes(images: Catalogue, folder: Folder) -> None:
    """Adds the field "boxes". The classes are the sorted names of the objects."""
    names = [name for name in folder.other_files() if name.endswith(".xml")]
    number_of = {name: number for number, name in enumerate(names)}
    numbers = [number_of.get(f"{stem_of(name)}.xml") for name in images.names.tolist()]
    files = pick_files(folder.files(names), numbers, "it has no XML file")
    images.problems = files.problems | images.problems
    boxes: list[list[_NamedBox]] = [[] for _ in numbers]
    sizes = [(0, 0)] * len(numbers)
    for index, content in files.read_all().items():
        try:
            boxes[index], sizes[index] = _parse(content)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            images.problems.setdefault(index, f"its XML file cannot be read: {error!s:.80}")
    images.classes = sorted({box[-1] for own in boxes for box in own})
    label_of = {name: label for label, name in enumerate(images.classes)}
    rows = [[(*box[:4], label_of[box[4]]) for box in own] for own in boxes]
    images.add_companion("boxes", BoxRows.field, BoxRows(rows, sizes))
    state(images, " and ".join(filter(None, [images.layout.labels, "each image's XML file"])))


def _parse(content: bytes) -> tuple[list[_NamedBox], Size]:
    root = ElementTree.fromstring(content)
    boxes = []
    for thing in root.findall("object"):
        left, top, right, bottom = (float(thing.findtext(f"bndbox/{c}", "")) for c in _CORNERS)
        # VOC counts pixels from 1, and includes the last one.
        name = thing.findtext("name", "").strip()
        boxes.append((max(left - 1, 0), max(top - 1, 0), right, bottom, name))
    height, width = (int(float(root.findtext(f"size/{side}") or 0)) for side in ("height", "width"))
    return boxes, (height, width)
