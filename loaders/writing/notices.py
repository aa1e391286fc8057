"""Warnings for a dataset that would be stored differently, or more slowly, than expected."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from tqdm import tqdm

from loaders import fields
from loaders.errors import format_names, warn
from loaders.imaging.formats import MODES
from loaders.records.base import Source
from loaders.settings import WriteSettings
from loaders.sources.formats.python import IndexedSource, ObjectSource
from loaders.transforms.adapters.probing import preserving_global_rng

_REMOVE_THE_TRANSFORM = (
    "Give the dataset with transform=None, and give the transform to the Loader."
)
_MIN_IMAGE_SIDE = 16
_WATCHED_S = 10.0
_SLOW_FETCHING_SHARE = 0.7
"""Fetching is slow if it takes more than this share of the first `_WATCHED_S` of a write."""
_MIN_THREADS_TO_WATCH = 3
Item = TypeVar("Item")


def random_fields(source: Source) -> list[str]:
    """Returns the fields of a user's dataset that differ each time that an item is fetched."""
    if not isinstance(source, IndexedSource):
        return []
    with preserving_global_rng():
        return source.random_fields()


def point_out_random_items(source: Source) -> None:
    """Warns if the dataset augments its items, since only one draw of each is stored."""
    if names := random_fields(source):
        warn(
            f"The dataset gives different values of {format_names(names)} each time that an item "
            "is fetched, so it seems to augment. One draw is stored, and every epoch will see that "
            f"same one. {_REMOVE_THE_TRANSFORM}"
        )


def watch_for_slow_fetching(source: Source, items: Iterable[Item], threads: int) -> Iterator[Item]:
    """Passes the items on, and says once if fetching them one at a time keeps the encoders idle."""
    remaining = iter(items)
    is_serial = isinstance(source, IndexedSource) and not source.is_thread_safe
    if is_serial and threads >= _MIN_THREADS_TO_WATCH:
        start_s = time.monotonic()
        asked_s = start_s
        fetching_s = 0.0
        while asked_s - start_s < _WATCHED_S:
            item = next(remaining, None)
            if item is None:
                return
            fetching_s += time.monotonic() - asked_s
            yield item
            asked_s = time.monotonic()
        if fetching_s > _SLOW_FETCHING_SHARE * (asked_s - start_s):
            tqdm.write(
                "Most of the time goes to fetching the dataset's items one at a time. To use all "
                "cores, have it give each image's Path or bytes. Or, if it seeds no global "
                "generator and shares no open file, give it the attribute thread_safe = True.",
                sys.stderr,
            )
    yield from remaining


def point_out_arrays(source: Source, settings: WriteSettings, declared: Collection[str]) -> None:
    """Warns of images that are stored as plain arrays, and of a cap that has nothing to act on."""
    caps = [name for name in ("max_resolution", "max_short_side") if getattr(settings, name)]
    python_fields = source.fields if isinstance(source, ObjectSource) else {}
    for name, field in python_fields.items():
        if name not in declared and isinstance(field, fields.Array) and _is_like_an_image(field):
            cap_names = ", ".join(caps) or "a cap"
            warn(
                f"The field {name!r} holds {field.dtype} arrays of shape {field.shape}, as after "
                f"ToTensor or Normalize. They are stored as they are: {cap_names}, write_mode and "
                "the Loader's transforms apply only to uint8 images. "
                f"{_REMOVE_THE_TRANSFORM} If arrays are meant, declare the field in fields, "
                "as an Array or as a Raster, which the Loader can crop."
            )
            return
    if caps and not any(isinstance(field, fields.Image) for field in source.fields.values()):
        warn(
            f"{caps[0]} has no effect, because none of the fields is an image: {source.fields}. "
            "For an image that is given as a path in a str, or as a grey array of two dimensions, "
            "declare loaders.fields.Image() in fields."
        )


def _is_like_an_image(field: fields.Array) -> bool:
    """Returns whether the shape could be an image's, with its channels first or last."""
    shape = field.shape
    if len(shape) != 3:
        return False
    return any(
        channels in MODES and all(side is None or side >= _MIN_IMAGE_SIDE for side in sides)
        for channels, sides in ((shape[0], shape[1:]), (shape[2], shape[:2]))
    )


def point_out_turned_images(
    given: Mapping[str, fields.Field], stored: Mapping[str, fields.Field]
) -> None:
    """Warns of each image field that turned out not to be upright."""
    changed = [name for name in given if given[name] != stored[name]]
    for name in changed:
        warn(
            f"Some PIL images in the field {name!r} have an EXIF orientation. They are stored as "
            "the dataset gave them, which may be sideways, so the file says upright=False. To turn "
            "them, give their paths or bytes, or call PIL.ImageOps.exif_transpose. Declaring "
            "loaders.fields.Image(upright=False) in fields ends this notice."
        )
