"""Looking at stored samples one at a time."""

import base64
import html
import io
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from loaders.errors import LoaderError, check_choice
from loaders.fields import ORIGIN_FIELDS, Field
from loaders.imaging import formats
from loaders.records.base import Reader
from loaders.settings import checked_field_names
from loaders.sources import open_reader

_PREVIEWS, _PREVIEW_PX = 8, 112


class SampleIndexError(LoaderError, IndexError):
    """Also an IndexError, which ends a `for` loop over a Dataset."""


def chosen_fields(reader: Reader, names: Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return tuple(reader.fields)
    for name in checked_field_names(names):
        check_choice(f"A field of {reader.path}", name, reader.fields | ORIGIN_FIELDS)
    return tuple(names)


class Dataset:
    """The samples of a record file or an image folder.

    An item is a tuple with a value per field, in which an image is an upright uint8 array of shape
    (height, width, channels). `fields` picks the values and their order; it may also name
    "source_name", "source_position" and "sample_index".
    """

    def __init__(self, data: Any, *, fields: Sequence[str] | None = None) -> None:
        self._reader = open_reader(data)
        self._chosen = chosen_fields(self._reader, fields)

    @property
    def classes(self) -> list[str] | None:
        """The class names, in the order of their labels."""
        return self._reader.classes

    @property
    def fields(self) -> dict[str, Field]:
        """The name and type of each value in an item."""
        known = self._reader.fields | ORIGIN_FIELDS
        return {name: known[name] for name in self._chosen}

    @property
    def write_settings(self) -> dict[str, Any] | None:
        """How a record file's images were stored."""
        return self._reader.write_settings

    def __len__(self) -> int:
        return len(self._reader)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        try:
            index = operator.index(index)
        except TypeError:
            raise LoaderError(
                f"A Dataset takes one whole number as index, not {index!r}."
            ) from None
        if not -len(self) <= index < len(self):
            raise SampleIndexError(f"{self._reader.path} has {len(self)} samples, so no {index}.")
        return tuple(self._reader.value(name, index % len(self)) for name in self._chosen)

    def __repr__(self) -> str:
        classes = f", {len(self.classes):,} classes" if self.classes else ""
        fields = ", ".join(self._chosen)
        return f"<Dataset {self._reader.path.name}: {len(self):,} samples{classes}; {fields}>"

    def _repr_html_(self) -> str:
        images = [name for name, field in self._reader.fields.items() if field.kind == "image"]
        shown = sorted({n * len(self) // _PREVIEWS for n in range(_PREVIEWS)}) if len(self) else []
        figures = "".join(self._figure(name, index) for name in images[:1] for index in shown)
        return (
            f"<p>{html.escape(repr(self)[1:-1])}</p>"
            f'<div style="display:flex;flex-wrap:wrap;gap:8px;align-items:end">{figures}</div>'
        )

    def _figure(self, field: str, index: int) -> str:
        try:
            image = formats.from_array(self._reader.value(field, index)).convert("RGB")
            caption = self._reader.name(index)
        except LoaderError as error:
            image, caption = Image.fromarray(np.zeros((1, 1), np.uint8)), str(error)
        image.thumbnail((_PREVIEW_PX, _PREVIEW_PX))
        image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        picture = base64.b64encode(jpeg.getvalue()).decode()
        caption = html.escape(caption.encode(errors="replace").decode())
        return (
            f'<figure style="margin:0;width:{_PREVIEW_PX}px;font-size:11px;overflow-wrap:anywhere">'
            f'<img alt="" src="data:image/jpeg;base64,{picture}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )
