"""The files that belong to one sample by their names, such as x.jpg, x.txt and x.seg.png.

What follows the common stem is a file's key. Shards and folders are both read this way.
"""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import format_names, warn
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.companions import ImageFiles, MaskFiles
from loaders.sources.labels import add_extra_field
from loaders.sources.listing import is_image
from loaders.sources.mask_signs import MASK_WORD
from loaders.sources.options import SourceOptions

LABEL_KEYS = ("cls", "cls2", "label")
CAPTION_KEYS = ("txt", "caption")
_INTEGER_KEYS = (*LABEL_KEYS, "index", "inx", "id")


def file_key(key: str) -> str:
    """The key of the file that holds a value. The key json:label picks from the file json."""
    return key.partition(":")[0]


def is_image_key(key: str) -> bool:
    return is_image(f".{key}")


def is_mask_key(key: str) -> bool:
    return is_image_key(key) and bool(MASK_WORD.search(key))


def _holds_ids(key: str) -> bool:
    return is_mask_key(key) and not re.search("depth|disparity", key, re.IGNORECASE)


def parse_value(content: bytes, key: str) -> Any:
    """Parses a file as JSON, an integer or text, as its key says."""
    key, _, json_key = key.partition(":")
    text = content.decode("utf-8-sig")
    if key.endswith("json"):
        document = json.loads(text)
        return document[json_key] if json_key else document
    if key in _INTEGER_KEYS and re.fullmatch(r"\s*-?\d+\s*", text):
        return int(text)
    return text.strip()


def unreadable(key: str, error: Exception) -> str:
    """Words why `parse_value` failed. An error's own repr may hold the whole file."""
    cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
    return f"its {key} cannot be read: {cause}"


def add_values(catalogue: Catalogue, key: str, values: Sequence[Any]) -> None:
    """Adds the field of an `extra` key. A sample that lacks the key has None, with a notice."""
    good = [index for index in range(len(values)) if index not in catalogue.problems]
    if lacking := [index for index in good if values[index] is None]:
        warn(
            f"{len(lacking):,} samples of {catalogue.path}, such as {catalogue.name(lacking[0])}, "
            f"have no {key}. Their value is None."
        )
    # A bad sample borrows a good one's value, which leaves the field's type alone.
    borrowed = values[good[0] if good else 0]
    filled = [borrowed if n in catalogue.problems else value for n, value in enumerate(values)]
    add_extra_field(catalogue, key, filled)


def add_image_files(catalogue: Catalogue, key: str, files: Catalogue, is_mask: bool) -> None:
    """Adds the field "mask", or else a further image that is named by its key."""
    catalogue.problems = files.problems | catalogue.problems
    if is_mask:
        masks = MaskFiles(files)
        if files.name(0).lower().endswith(("jpg", "jpeg")):
            warn(
                f"The masks of {catalogue.path} are JPEGs, whose compression adds values at the "
                "edges. They are read as they are, so apply a threshold to them."
            )
        catalogue.add_companion("mask", masks.field, masks)
    else:
        catalogue.add_companion(key, fields.Image(), ImageFiles(files))


def pick_files(files: Catalogue, numbers: Sequence[int | None], problem: str) -> Catalogue:
    """Takes a file for each sample. Where the number is None, the sample has this problem."""
    picked = files.take(np.array([number or 0 for number in numbers], np.int64))
    picked.problems |= {n: problem for n, number in enumerate(numbers) if number is None}
    return picked


def offer_of(unread_keys: Collection[str], options: SourceOptions) -> Offer | None:
    """Offers the keys that were not read. Only captions and images are worth a notice."""
    if not unread_keys:
        return None
    mask = None if options.mask else next(filter(_holds_ids, unread_keys), None)
    more = [key for key in unread_keys if key != mask]
    notable = [key for key in more if key.endswith(CAPTION_KEYS) or is_image_key(key)]
    keywords: dict[str, Any] = {"mask": mask} if mask else {}
    if notable or not mask:
        keywords["extra"] = [*(options.extra or ()), *(notable or more)]
    what = f"Its samples also have {format_names(unread_keys)}"
    return Offer(what, keywords, is_notice=bool(mask or notable))
