"""What a record file's metadata and a manifest both say of the samples."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from loaders import fields
from loaders.errors import LoaderError
from loaders.fields import Field
from loaders.imaging.formats import MAX_PIXELS


class Description(NamedTuple):
    fields: dict[str, Field]
    classes: list[str] | None
    write_settings: dict[str, Any]
    image_sizes: dict[str, tuple[int, int]]
    """Of the fields whose images all have one size."""

    def to_json(self) -> dict[str, Any]:
        described = [{"name": name} | fields.to_json(field) for name, field in self.fields.items()]
        return self._asdict() | {"fields": described}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Description":
        """To be called inside `parsing`."""
        types: dict[str, Field] = {}
        for described in stored["fields"]:
            name = described.pop("name")
            require(isinstance(name, str) and name not in types | fields.ORIGIN_FIELDS, name)
            types[name] = fields.from_json(described)
        fields.check_annotations(types)
        classes = stored["classes"]
        is_list = isinstance(classes, list) and all(isinstance(name, str) for name in classes)
        require(classes is None or is_list, "classes")
        sizes = {name: (h, w) for name, (h, w) in stored["image_sizes"].items()}
        for height, width in sizes.values():
            is_whole = isinstance(height, int) and isinstance(width, int)
            require(is_whole and height > 0 and 0 < height * width <= MAX_PIXELS, "image_sizes")
        return cls(types, classes, dict(stored["write_settings"]), sizes)


def require(condition: object, what: object) -> None:
    if not condition:
        raise ValueError(what)


@contextlib.contextmanager
def parsing(path: object) -> Iterator[None]:
    try:
        yield
    except LoaderError as error:
        raise LoaderError(f"Cannot open {path}: {str(error).removesuffix('.')}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise damaged(path, f"its metadata is not valid ({error!r})") from error


def damaged(path: object, how: str) -> LoaderError:
    return LoaderError(f"{path} is damaged: {how}.")
