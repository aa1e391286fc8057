"""FFCV's Reader."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from loaders import sources
from loaders.errors import UnsupportedError
from loaders.ffcv.fields import custom
from loaders.ffcv.fields.kinds import BUILT_IN_FIELDS, Field
from loaders.records.beton_layout import ALLOCATION, renamed
from loaders.records.beton_reader import BetonReader
from loaders.storage.locations import as_location

_ALLOCATION = renamed(ALLOCATION, sample="sample_id", offset="ptr", length="size")


class Reader:
    """The facts of a file. Only a .beton file has `handlers`, `metadata` and `alloc_table`."""

    source: sources.Reader
    handlers: dict[str, Field]
    """Each field's type, by its name."""

    def __init__(
        self, fname: Any, custom_handlers: Mapping[str, type[Field]] | None = None
    ) -> None:
        if custom_handlers:
            types = {
                name: functools.partial(custom.type_to_read, name, field_class)
                for name, field_class in custom_handlers.items()
            }
            self.source = BetonReader(as_location("fname", fname), types)
        else:
            self.source = sources.open_reader(fname)
        self.file_name = str(self.source.path)
        self.num_samples = len(self.source)
        self.field_names = list(self.source.fields)
        self.page_size = getattr(self.source, "page_bytes", None)
        self._make_handlers(custom_handlers or {})

    def _make_handlers(self, custom_handlers: Mapping[str, type[Field]]) -> None:
        if isinstance(self.source, BetonReader):
            self.handlers = {
                name: custom.from_arguments(
                    name, custom_handlers.get(name) or BUILT_IN_FIELDS[number], arguments
                )
                for name, (number, arguments) in self.source.descriptors.items()
            }
            self.field_names = list(self.handlers)

    @property
    def is_beton(self) -> bool:
        return isinstance(self.source, BetonReader)

    @property
    def num_fields(self) -> int:
        return len(self.field_names)

    @property
    def metadata_type(self) -> np.dtype:
        """The dtype of a sample's row, whose cells are called f0, f1 and so on."""
        return np.dtype([("", field.metadata_type) for field in self.handlers.values()], align=True)

    @property
    def metadata(self) -> np.ndarray:
        """Every sample's row."""
        return self._beton().rows().view(self.metadata_type)

    @functools.cached_property
    def alloc_table(self) -> np.ndarray:
        """The sample, the pointer and the size of every blob."""
        return self._beton().allocations().view(_ALLOCATION)

    def _beton(self) -> BetonReader:
        if not isinstance(self.source, BetonReader):
            raise AttributeError  # Python then calls __getattr__, which names the attribute.
        return self.source

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_source" in state:  # The name in pickles of the first release.
            state["source"] = state.pop("_source")
        vars(self).update(state)
        if "handlers" not in state:
            self._make_handlers({})

    def __getattr__(self, name: str) -> Any:
        where = " for this data, which is not a .beton file" if hasattr(Reader, name) else ""
        raise UnsupportedError(
            f"Reader.{name} is not supported{where}. Read the samples with loaders.Dataset."
        )
