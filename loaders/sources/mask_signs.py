"""Telling a mask from a photograph, by its name and then by its pixels."""

import re

import numpy as np

from loaders.errors import LoaderError, StorageError, warn
from loaders.imaging import formats
from loaders.sources.catalogue import Catalogue

_WORDS = (
    r"masks?|seg|segmentations?|labels?|labelids|trimaps?|matte|depth|disparity|parts|gt|gtfine"
    r"|groundtruth|ann|annot|annotations?|segmentation(class|object)|(train|val|test)annot"
)
MASK_WORD = re.compile(rf"(?<![a-z])({_WORDS})(?![a-z])", re.IGNORECASE)
"""A whole word by which datasets name an image that describes another."""
_MAX_COLOURS = 64
_MIN_EXTREME_SHARE = 0.9
"""A mask that was saved as a JPEG has at least this share of nearly black or white pixels."""
_PROBED_NAMES = 2000


def looks_like_a_mask(files: Catalogue, index: int = 0) -> bool:
    """Whether a file has the pixels of a mask or a map of depths. One that is bad has not."""
    try:
        image = formats.open_image(files.read("image", index))
        with formats.reporting_bad_images():
            if image.format != "JPEG":
                is_grey = formats.natural_channels(image) == 1
                return is_grey or image.mode == "P" or bool(image.getcolors(_MAX_COLOURS))
            levels = np.asarray(image.convert("L"))
    except StorageError:
        raise
    except LoaderError:
        return False
    are_extreme = ((levels < 16) | (levels > 239)).mean() >= _MIN_EXTREME_SHARE
    return bool(are_extreme and (levels < 16).any())


def warn_of_masks_among(samples: Catalogue) -> None:
    """Warns if some of a folder's samples are named like masks, and look it."""
    spread = range(0, len(samples), len(samples) // _PROBED_NAMES | 1)
    named = [index for index in spread if MASK_WORD.search(samples.name(index))]
    if 0 < len(named) < len(spread) and looks_like_a_mask(samples, named[0]):
        warn(
            f"In {samples.path}, images such as {samples.name(named[0])} look like masks, and are "
            "taken as samples. Open the photographs' own folder, or pair them by the ends of their "
            "names, as in image='_sat.jpg', mask='_mask.png'. extra=[] ends this notice."
        )
