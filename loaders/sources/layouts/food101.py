"""Food-101: a folder for each class, and lists in meta/ that say which split an image is in."""

from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import Folder
from loaders.sources.labels import add_labels
from loaders.sources.lists import listed_images, read_lines, required_file
from loaders.sources.options import LABEL_FLAG
from loaders.sources.registry import PublishedLayout, register
from loaders.sources.understanding import state


@register
class Food101(PublishedLayout):
    """Its classes are sorted as torchvision's are, which is not quite as in classes.txt."""

    description = "Food-101's layout"
    precedence = 11
    option_names = ("split", LABEL_FLAG)

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        lists = (folder.find_file(f"meta/{name}.txt") for name in ("classes", "train"))
        return bool(folder.find("images")) and all(lists)

    def splits(self) -> list[str]:
        return [name for name in ("train", "test") if self.data.find_file(f"meta/{name}.txt")]

    def open(self, split: str | None) -> Catalogue:
        ids = read_lines(required_file(self.data, f"meta/{split}.txt"))
        images = listed_images(self.data.child("images"), ids)
        if self.options.label is not False:
            classes = sorted(read_lines(required_file(self.data, "meta/classes.txt")))
            add_labels(images, [name.partition("/")[0] for name in ids], "class", classes)
            images.has_declared_classes = True
            state(images, f"the folders that meta/{split}.txt names")
        return images
