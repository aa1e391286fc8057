"""Warnings for a dataset that would be stored otherwise than its owner probably means."""

from collections.abc import Collection, Mapping

from loaders import fields
from loaders.errors import some, warn
from loaders.imaging.formats import MODES
from loaders.records.base import Source
from loaders.settings import WriteSettings
from loaders.sources.objects import IndexedSource, ObjectSource
from loaders.transforms.probing import sparing_global_generators

REMOVE_THE_TRANSFORM = "Give the dataset with transform=None, and give the transform to the Loader."
_SMALLEST_IMAGE_SIDE = 16


def random_fields(source: Source) -> list[str]:
    """The fields of a user's dataset that differ each time that an item is fetched."""
    if not isinstance(source, IndexedSource):
        return []
    with sparing_global_generators():
        return source.random_fields()


def point_out_random_items(source: Source) -> None:
    if names := random_fields(source):
        warn(
            f"The dataset gives different values of {some(names)} each time that an item is "
            "fetched, so it seems to augment. One draw is stored, and every epoch will see that "
            f"same one. {REMOVE_THE_TRANSFORM}"
        )


def point_out_arrays(source: Source, settings: WriteSettings, declared: Collection[str]) -> None:
    """Warns of images that are stored as plain arrays, and of a cap that has nothing to act on."""
    caps = [name for name in ("max_resolution", "max_short_side") if getattr(settings, name)]
    for name, field in source.fields.items() if isinstance(source, ObjectSource) else ():
        if name not in declared and isinstance(field, fields.Array) and _is_like_an_image(field):
            warn(
                f"The field {name!r} holds {field.dtype} arrays of shape {field.shape}, as after "
                f"ToTensor or Normalize. They are stored as they are: {', '.join(caps) or 'a cap'}"
                f", write_mode and the Loader's transforms apply only to uint8 images. "
                f"{REMOVE_THE_TRANSFORM} If arrays are meant, declare the field in fields."
            )
            return
    if caps and not any(isinstance(field, fields.Image) for field in source.fields.values()):
        warn(
            f"{caps[0]} has no effect, because none of the fields is an image: {source.fields}. "
            "For an image that is given as a path in a str, or as a grey array of two dimensions, "
            "declare loaders.fields.Image() in fields."
        )


def _is_like_an_image(field: fields.Array) -> bool:
    shape = field.shape
    if len(shape) != 3:
        return False
    return any(
        channels in MODES and all(side is None or side >= _SMALLEST_IMAGE_SIDE for side in sides)
        for channels, sides in ((shape[0], shape[1:]), (shape[2], shape[:2]))
    )


def point_out_turned_images(
    given: Mapping[str, fields.Field], stored: Mapping[str, fields.Field]
) -> None:
    """Warns of each image field that turned out not to be upright."""
    for name in (name for name in given if given[name] != stored[name]):
        warn(
            f"Some PIL images in the field {name!r} have an EXIF orientation. They are stored as "
            "the dataset gave them, which may be sideways, so the file says upright=False. To turn "
            "them, give their paths or bytes, or call PIL.ImageOps.exif_transpose. Declaring "
            "loaders.fields.Image(upright=False) in fields ends this notice."
        )
