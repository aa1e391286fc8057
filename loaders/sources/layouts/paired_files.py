"""Images with a file of the same name beside each: a caption, a class, a mask or another image."""

import bisect
import itertools
import os
from collections import Counter
from typing import Any

import numpy as np

from loaders.errors import LoaderError, did_you_mean
from loaders.sources import listing, pairing
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.folders import Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.labels import add_labels
from loaders.sources.mask_signs import looks_like_a_mask
from loaders.sources.options import SourceOptions
from loaders.sources.registry import FolderFormat, register
from loaders.sources.understanding import state

_PROBED_FOLDERS = 8
_PROBED_IMAGES = 64
_MAX_FILES_OF_A_SAMPLE = 64
_MIN_PAIRED_SHARE = 0.5
_VALUE_KEYS = (*pairing.CAPTION_KEYS, *pairing.LABEL_KEYS, "json")


@register
class PairedFiles(FolderFormat):
    """It is read as a folder of images is, and the options name the keys to take, as for shards."""

    description = "a folder of images with files of the same names"
    precedence = 88  # A table or a layout of boxes says more of the same folder.
    option_names = ("split", "image", "label", "extra", "label_type", "mask")

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        has_files = options.given_keys() and (folder.other_files() or options.image or options.mask)
        return bool(has_files or usual_keys(folder))

    def open(self, split: str | None) -> Catalogue:
        return open_pairs(self.data, self.options, is_labelled=self.options.label is not False)


def usual_keys(folder: Folder) -> list[str]:
    """Finds the keys that most of a few images have, and that hold a value or a mask."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    probed = 0
    with_images = (item for item in sorted(folder.tree.items()) if item[1].images)
    for place, contents in itertools.islice(with_images, _PROBED_FOLDERS):
        images = contents.images.split("\0", _PROBED_IMAGES)[:-1]
        names = sorted(images + listing.split_names(contents.others))
        paired: set[str] = set()
        for image in sorted(images, key=len):
            if image not in paired:
                keys = _keys_beside(image, names)
                counts.update(keys.values())
                examples |= {key: os.path.join(place, name) for name, key in keys.items()}
                paired |= keys.keys()
                probed += 1
    usual = [key for key, count in counts.items() if count >= _MIN_PAIRED_SHARE * probed]
    return [
        key
        for key in usual
        if not _may_be_a_sample(key) or looks_like_a_mask(folder.files([examples[key]]))
    ]


def _may_be_a_sample(key: str) -> bool:
    """x.png and x_mask.jpg may be photographs. x.seg.png is WebDataset's name for a part of x."""
    return pairing.is_image_key(key) and (key[0] in "_-" or not key.endswith(".png"))


def _keys_beside(image: str, sorted_names: list[str]) -> dict[str, str]:
    """Gives the key of each file that goes with an image, by the file's name.

    Other images whose names begin alike, such as x_flip.jpg, are samples of their own.
    """
    stem = image.rpartition(".")[0]
    start = bisect.bisect(sorted_names, stem)
    following = sorted_names[start : start + _MAX_FILES_OF_A_SAMPLE]
    keys = {}
    for name in itertools.takewhile(lambda name: name.startswith(stem), following):
        rest = name.removeprefix(stem)
        key = rest.removeprefix(".")
        is_value = key in _VALUE_KEYS or name.removeprefix(f"{image}.") in _VALUE_KEYS
        is_known = is_value or rest == ".png" or pairing.is_mask_key(key)
        if name != image and rest[0] in "._-" and is_known:
            keys[name] = key
    return keys


def open_pairs(folder: Folder, options: SourceOptions, is_labelled: bool) -> Catalogue:
    """Opens a folder's images, with the keys that the options name, and offers the others."""
    usual = usual_keys(folder)
    label_key = options.label_key()
    images = open_image_folder(folder, is_labelled and not label_key)
    if options.label is True and not label_key and not images.classes:
        label_key = next((key for key in usual if key in pairing.LABEL_KEYS), None)
    given = [key for key in (label_key, options.mask, *(options.extra or ())) if key]
    pairs = _Pairs(folder, images, options.image, [*given, *filter(pairing.is_mask_key, usual)])
    samples = pairs.samples

    if label_key:
        add_labels(samples, pairs.values(label_key), options.label_type)
        state(samples, f"each image's {label_key} file")
    elif options.label is True and not samples.classes:
        raise LoaderError(f"Name the key of the labels of {folder.describe()}. It has {usual}.")
    if options.mask:
        pairing.add_image_files(samples, "mask", pairs.files(options.mask), is_mask=True)
    for key in options.extra or ():
        if pairing.is_image_key(key):
            pairing.add_image_files(samples, key, pairs.files(key), is_mask=False)
        else:
            pairing.add_values(samples, key, pairs.values(key))

    state(samples, unused=pairs.unused)
    taken = {options.image, *map(pairing.file_key, given)}
    samples.offer = _offer([key for key in usual if key not in taken], samples, options)
    return samples


def _offer(unread: list[str], samples: Catalogue, options: SourceOptions) -> Offer | None:
    for key in unread:
        if key in pairing.LABEL_KEYS and "label" not in samples.fields:
            return Offer(
                f"Its images have their classes in {key} files", {"label": True}, is_sure=True
            )
        if pairing.is_image_key(key) and not pairing.is_mask_key(key) and not options.image:
            ending = samples.name(0).rpartition(".")[2]
            what = f"Each {ending} has a {key} that is taken as a sample, and may be its mask"
            return Offer(what, {"image": ending, "mask": key})
    offer = pairing.offer_of(unread, options)
    # In a folder that has no other labels, JSON files are likely to be them.
    return offer and offer._replace(is_notice=offer.is_notice or len(samples.fields) == 1)


class _Pairs:
    """A folder's samples, and the files that go with them.

    The samples are the images of `image_key` if it is given, and else those of no other key.
    """

    def __init__(
        self, folder: Folder, images: Catalogue, image_key: str | None, other_keys: list[str]
    ) -> None:
        self._folder = folder
        names = images.names.tolist()
        endings = tuple(_ending(key) for key in other_keys if pairing.is_image_key(key))
        if image_key:
            kept = [n for n, name in enumerate(names) if name.endswith(_ending(image_key))]
        else:
            stems = {name.rpartition(".")[0] for name in names if not name.endswith(endings)}
            paired = {stem + ending for ending in endings for stem in stems}
            kept = [n for n, name in enumerate(names) if name not in paired]
        if not kept:
            raise LoaderError(f"{folder.describe()} has no image of the key {image_key!r}.")
        self.samples = images.take(np.array(kept)) if len(kept) < len(names) else images
        self._stems = [
            names[n].removesuffix(_ending(image_key)) if image_key else names[n].rpartition(".")[0]
            for n in kept
        ]
        self._others = {*folder.other_files(), *names} - {names[n] for n in kept}
        self.unused = set(self._others)

    def files(self, key: str) -> Catalogue:
        """Lists each sample's file of this key."""
        wanted = [stem + _ending(key) for stem in self._stems]
        found = [name for name in wanted if name in self._others]
        if not found:
            advice = did_you_mean(key, usual) if (usual := usual_keys(self._folder)) else ""
            raise LoaderError(
                f"{self._folder.describe()} has no key {key!r}: there is no {wanted[0]}. {advice}"
            )
        self.unused.difference_update(found)
        counter = itertools.count()
        numbers = [next(counter) if name in self._others else None for name in wanted]
        return pairing.pick_files(self._folder.files(found), numbers, f"it has no {key} file")

    def values(self, key: str) -> list[Any]:
        """Reads each sample's value of this key. It is None for a sample without that file."""
        values: list[Any] = [None] * len(self.samples)
        for index, content in self.files(pairing.file_key(key)).read_all().items():
            try:
                values[index] = pairing.parse_value(content, key)
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                self.samples.problems[index] = pairing.unreadable(key, error)
        return values


def _ending(key: str) -> str:
    """What follows the stem in the name of a file of this key, as in x.txt and x_mask.png."""
    return key if key[0] in "._-" else f".{key}"
