"""The facts of a file."""

from typing import Any

from loaders.errors import UnsupportedError
from loaders.sources import open_reader


class Reader:
    def __init__(self, fname: Any) -> None:
        self.source = open_reader(fname)
        self.file_name, self.num_samples = str(self.source.path), len(self.source)
        self.field_names = list(self.source.fields)
        self.page_size = getattr(self.source, "page_bytes", None)

    def __getattr__(self, name: str) -> Any:
        raise UnsupportedError(f"Reader.{name} is not supported. loaders.Dataset has the samples.")
