"""A folder of images beside a folder of their masks, as in ADE20K and on Kaggle."""

import re

from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import Folder
from loaders.sources.formats.folder import IMAGE_FOLDER_NAMES, open_image_folder
from loaders.sources.lists import stem_of
from loaders.sources.mask_signs import looks_like_a_mask
from loaders.sources.options import LABEL_FLAG, SourceOptions
from loaders.sources.pairing import add_image_files, pick_files
from loaders.sources.registry import PublishedLayout, register
from loaders.sources.splits import are_splits
from loaders.sources.understanding import state

_MASK_FOLDER_NAMES = (
    *("masks", "mask", "annotations/trimaps", "annotations", "labels"),
    *("segmentations", "segmentation", "gt"),
)
_MASK_SUFFIX = re.compile(r"[._-](mask|seg|segmentation|label|gt)$", re.IGNORECASE)


@register
class MaskFolders(PublishedLayout):
    """A mask has its image's name, or that with an ending such as _mask."""

    description = "a folder of images beside one of masks"
    precedence = 18
    option_names = ("split", LABEL_FLAG)

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        return cls.is_in(folder)  # Even with label=False, the masks are no samples.

    @classmethod
    def is_in(cls, folder: Folder) -> bool:
        images, masks = folder.find(*IMAGE_FOLDER_NAMES), folder.find(*_MASK_FOLDER_NAMES)
        if not (images and masks):
            return False
        paired = set(_mask_numbers(images.images(), masks)) - {None}
        return bool(paired) and looks_like_a_mask(masks.images(), paired.pop() or 0)

    def splits(self) -> list[str]:
        images, _ = self._folders()
        return images.entries.subfolders if are_splits(images.entries.subfolders) else []

    def open(self, split: str | None) -> Catalogue:
        folder, masks = self._folders()
        images = open_image_folder(folder.child(split) if split else folder, is_labelled=False)
        state(images, unused=folder.other_files())
        own_masks = masks.find(split) if split else masks
        if own_masks and self.options.label is not False:
            numbers = _mask_numbers(images, own_masks)
            files = pick_files(own_masks.images(), numbers, f"{masks.name} has no mask for it")
            add_image_files(images, "mask", files, is_mask=True)
            state(images, f"the masks in {masks.name}")
        return images

    def _folders(self) -> tuple[Folder, Folder]:
        images, masks = self.data.find(*IMAGE_FOLDER_NAMES), self.data.find(*_MASK_FOLDER_NAMES)
        assert images
        assert masks
        return images, masks


def _mask_numbers(images: Catalogue, masks: Folder) -> list[int | None]:
    stems = list(map(stem_of, masks.images().names.tolist()))
    number_of = {_MASK_SUFFIX.sub("", stem): number for number, stem in enumerate(stems)}
    number_of |= {stem: number for number, stem in enumerate(stems)}
    return [number_of.get(stem_of(name)) for name in images.names.tolist()]
