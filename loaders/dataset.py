"""Looking at stored samples one at a time."""

import base64
import html
import io
import operator
from collections.abc import Sequence
from typing import Any

from PIL import Image

from loaders.errors import LoaderError, check_choice
from loaders.fields import ORIGIN_FIELDS, AnyImage, Field, Raster
from loaders.imaging import formats, raster_reading
from loaders.records.base import Source, Stored
from loaders.settings import checked_field_names
from loaders.sources import open_source
from loaders.sources.holder import SourceHolder

_PREVIEW_COUNT = 8
_PREVIEW_PX = 112
_PREVIEW_JPEG_QUALITY = 85


class SampleIndexError(LoaderError, IndexError):
    """An index is out of range. It is an IndexError too, which ends a `for` loop over a Dataset."""


def chosen_fields(reader: Source, names: Sequence[str] | None) -> tuple[str, ...]:
    """Checks the argument `fields` against a source. None chooses all of its own fields."""
    if names is None:
        return tuple(reader.fields)
    for name in checked_field_names(names):
        check_choice(f"A field of {reader.path}", name, reader.fields | ORIGIN_FIELDS)
    return tuple(names)


class Dataset(SourceHolder):
    """The samples of a record file, a folder, a table, or tar, zip, TFRecord or Parquet files.

    An item is a tuple with a value per field, in which an image is a uint8 array of shape
    (height, width, channels). A Dataset can stand wherever a path can, and carries its options.

    Args:
        data: A path or URL, a pattern such as "train-{000..146}.tar", or a Hugging Face dataset.
        fields: The values of an item and their order. It may also name "source_name",
            "source_position" and "sample_index".
        split: The split to take, where the data holds several, such as "train" and "val".
        root: The folder or archive of the images that a table names.
        image, name: The column or key of the image, and of the sample's name.
        label: The column or key of the label, or a list of a table's columns. False takes none,
            and True takes those that lie in files beside the images.
        mask: The key of each image's mask, such as "seg.png".
        extra: More columns or keys to take as fields.
        label_type: "class", "multi" (several classes), "int", "float" or "text".
        label_offset: What to add to labels that are plain whole numbers.
        classes: The class names in order, or the training data to take them from.
        class_order: "text" or "numeric", for classes whose names are numbers.
        encoding: The text encoding of a table's file, if that is not Unicode.
        upright: False ignores EXIF orientation.
        exact: True reads images as a `fields.Raster`, with every bit and every band.
        background: The colour under transparent pixels, such as "white".
    """

    _source: Stored
    _chosen: tuple[str, ...]

    def __init__(self, data: Any, *, fields: Sequence[str] | None = None, **options: Any) -> None:
        source = open_source(data.__source__() if isinstance(data, Dataset) else data, **options)
        if not isinstance(source, Stored):
            raise LoaderError(
                f"A Dataset opens stored data, not a {type(data).__name__}. loaders.write turns "
                "that into a record file."
            )
        if fields is None and isinstance(data, Dataset):
            fields = list(data.fields)
        self._source = source
        self._chosen = chosen_fields(source, fields)

    def __source__(self) -> Stored:
        return self._source

    @property
    def classes(self) -> list[str] | None:
        """The class names, in the order of their labels."""
        return self._source.classes

    @property
    def fields(self) -> dict[str, Field]:
        """The name and type of each value in an item."""
        known = self._source.fields | ORIGIN_FIELDS
        return {name: known[name] for name in self._chosen}

    @property
    def write_settings(self) -> dict[str, Any] | None:
        """How a record file's images were stored."""
        return self._source.write_settings

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        try:
            index = operator.index(index)
        except TypeError:
            raise LoaderError(
                f"A Dataset takes one whole number as index, not {index!r}."
            ) from None
        if not -len(self) <= index < len(self):
            raise SampleIndexError(
                f"{self._source.path} has {len(self)} samples, so there is no sample {index}."
            )
        return tuple(self._source.value(name, index % len(self)) for name in self._chosen)

    def __repr__(self) -> str:
        classes = f", {len(self.classes):,} classes" if self.classes else ""
        fields = ", ".join(self._chosen)
        return (
            f"<{type(self).__name__} {self._source.path.name}: {len(self):,} samples{classes}; "
            f"{fields}>"
        )

    def _repr_html_(self) -> str:
        images = [n for n, field in self._source.fields.items() if isinstance(field, AnyImage)]
        figures = ""
        if images and len(self):
            indices = {n * len(self) // _PREVIEW_COUNT for n in range(_PREVIEW_COUNT)}
            figures = "".join(self._figure(images[0], index) for index in sorted(indices))
        summary = repr(self).removeprefix("<").removesuffix(">")
        return (
            f"<p>{html.escape(summary)}</p>"
            f'<div style="display:flex;flex-wrap:wrap;gap:8px;align-items:end">{figures}</div>'
        )

    def _figure(self, field: str, index: int) -> str:
        """Renders a thumbnail with the sample's name, or with the reason why it is bad."""
        try:
            is_raster = isinstance(self._source.fields[field], Raster)
            picture_of = raster_reading.preview if is_raster else formats.from_array
            image = picture_of(self._source.value(field, index)).convert("RGB")
            caption = self._source.name(index)
        except LoaderError as error:
            image = Image.new("L", (1, 1))
            caption = str(error)
        image.thumbnail((_PREVIEW_PX, _PREVIEW_PX))
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=_PREVIEW_JPEG_QUALITY)
        picture = base64.b64encode(jpeg.getvalue()).decode()
        # A file's name may hold bytes that are not UTF-8.
        caption = html.escape(caption.encode(errors="replace").decode())
        return (
            f'<figure style="margin:0;width:{_PREVIEW_PX}px;font-size:11px;overflow-wrap:anywhere">'
            f'<img alt="" src="data:image/jpeg;base64,{picture}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )


class Table(Dataset):
    """A CSV, TSV or `name label` file, or a DataFrame, with a row for each image under `root`.

    `image` and `label` name those columns, and are needed only if the table leaves a doubt. Rows
    keep their order. The other options are a Dataset's.
    """

    def __init__(
        self,
        table: Any,
        root: Any = None,
        *,
        image: str | None = None,
        label: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(table, root=root, image=image, label=label, **options)
