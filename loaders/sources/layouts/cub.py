"""CUB-200: lists that give each image's path, class, split and box by its id."""

from loaders.errors import LoaderError
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.companions import BoxRows
from loaders.sources.folders import Folder
from loaders.sources.labels import add_labels
from loaders.sources.lists import check_extras, listed_images, read_pairs, required_file
from loaders.sources.options import LABEL_FLAG
from loaders.sources.registry import PublishedLayout, register
from loaders.sources.understanding import state

_LABELS = "image_class_labels.txt"
_BOXES = "bounding_boxes.txt"
_FLAG_OF_SPLIT = {"train": "1", "test": "0"}


@register
class Cub(PublishedLayout):
    """Its files count classes from 1. The labels count from 0, in the order of classes.txt."""

    description = "CUB-200's layout"
    precedence = 12
    option_names = ("split", "extra", LABEL_FLAG)

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        return bool(folder.find("images") and all(map(folder.find_file, ("images.txt", _LABELS))))

    def splits(self) -> list[str]:
        return list(_FLAG_OF_SPLIT)

    def open(self, split: str | None) -> Catalogue:
        check_extras(self.options.extra, ["boxes"], self.description)
        paths = self._read("images.txt")
        flags = self._column("train_test_split.txt", list(paths))
        ids = [
            id for id, flag in zip(paths, flags, strict=True) if flag == _FLAG_OF_SPLIT[str(split)]
        ]
        images = listed_images(self.data.child("images"), [paths[id] for id in ids])
        classes = self._read("classes.txt")
        label_of = {id: label for label, id in enumerate(classes)}
        try:
            labels = [label_of[id] for id in self._column(_LABELS, ids)]
        except KeyError as error:
            raise LoaderError(
                f"{self.data.describe('classes.txt')} lacks the class {error}."
            ) from None
        images.classes, images.has_declared_classes = list(classes.values()), True
        if self.options.label is not False:
            add_labels(images, labels, "class", images.classes)
            state(images, _LABELS)
        if self.options.extra:
            images.add_companion("boxes", BoxRows.field, self._boxes(ids, labels))
        elif self.data.find_file(_BOXES):
            images.offer = Offer(f"{_BOXES} has a box each", {"extra": ["boxes"]}, is_notice=False)
        return images

    def _read(self, name: str) -> dict[str, str]:
        return read_pairs(required_file(self.data, name))

    def _column(self, name: str, ids: list[str]) -> list[str]:
        values = self._read(name)
        try:
            return [values[id] for id in ids]
        except KeyError as error:
            raise LoaderError(f"{self.data.describe(name)} lacks the image {error}.") from None

    def _boxes(self, ids: list[str], labels: list[int]) -> BoxRows:
        rows = []
        for line, label in zip(self._column(_BOXES, ids), labels, strict=True):
            try:
                left, top, width, height = map(float, line.split())
            except ValueError:
                raise LoaderError(
                    f"{self.data.describe(_BOXES)} has the box {line!r:.60}."
                ) from None
            rows.append([(left, top, left + width, top + height, label)])
        return BoxRows(rows, [(0, 0)] * len(rows))
