"""The description of a dataset that a record file's metadata and a manifest both hold."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from loaders import fields
from loaders.errors import LoaderError
from loaders.fields import Field
from loaders.imaging.formats import MAX_PIXELS


class Description(NamedTuple):
    """What is known of a dataset without reading a sample. The names are also its JSON keys."""

    fields: dict[str, Field]
    classes: list[str] | None
    write_settings: dict[str, Any]
    image_sizes: dict[str, tuple[int, int]]
    """The height and width for each field whose images all have the same size."""

    def to_json(self) -> dict[str, Any]:
        described = [{"name": name} | fields.to_json(field) for name, field in self.fields.items()]
        return self._asdict() | {"fields": described}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Description":
        """Checks and converts parsed JSON. Call it inside `reporting_bad_metadata`."""
        types: dict[str, Field] = {}
        for described in stored["fields"]:
            name = described.pop("name")
            require(isinstance(name, str) and name not in types | fields.ORIGIN_FIELDS, name)
            types[name] = fields.from_json(described)
        fields.check_annotations(types)

        classes = stored["classes"]
        is_list = isinstance(classes, list) and all(isinstance(name, str) for name in classes)
        require(classes is None or is_list, "classes")

        sizes = {}
        for name, (height, width) in stored["image_sizes"].items():
            are_ints = isinstance(height, int) and isinstance(width, int)
            require(are_ints and height > 0 and 0 < height * width <= MAX_PIXELS, "image_sizes")
            sizes[name] = (height, width)
        return cls(types, classes, dict(stored["write_settings"]), sizes)


def combine(parts: list[Description]) -> Description:
    """Describes several shards as one dataset.

    Their fields must be the same, except that an image field is upright only if it is in all.
    Classes are numbered in the order of their first appearance. Settings and image sizes are kept
    only where all shards agree.
    """
    first = parts[0]
    differing_fields = {
        name
        for name, field in first.fields.items()
        if any(part.fields[name] != field for part in parts)
    }
    class_lists = dict.fromkeys(tuple(part.classes or ()) for part in parts)
    all_classes = list(dict.fromkeys(name for names in class_lists for name in names))
    return Description(
        fields=fields.without_upright(first.fields, differing_fields),
        classes=first.classes if len(class_lists) == 1 else all_classes,
        write_settings=_common_items([part.write_settings for part in parts]),
        image_sizes=_common_items([part.image_sizes for part in parts]),
    )


def _common_items(dicts: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        key: value
        for key, value in dicts[0].items()
        if all(other.get(key) == value for other in dicts)
    }


def require(condition: object, what: object) -> None:
    """Raises ValueError(what) unless the condition holds."""
    if not condition:
        raise ValueError(what)


@contextlib.contextmanager
def reporting_bad_metadata(path: object) -> Iterator[None]:
    """Turns whatever JSON of the wrong shape may raise into a LoaderError that names the file."""
    try:
        yield
    except LoaderError as error:
        raise LoaderError(f"Cannot open {path}: {str(error).removesuffix('.')}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise damage_error(path, f"its metadata is not valid ({error!r})") from error


def damage_error(path: object, how: str) -> LoaderError:
    return LoaderError(f"{path} is damaged: {how}.")
