"""FFCV's Reader."""

from typing import Any

from loaders.errors import UnsupportedError
from loaders.sources import open_reader


class Reader:
    """The basic facts of a file: its name, its number of samples and its fields."""

    def __init__(self, fname: Any) -> None:
        self.source = open_reader(fname)
        self.file_name = str(self.source.path)
        self.num_samples = len(self.source)
        self.field_names = list(self.source.fields)
        self.page_size = getattr(self.source, "page_bytes", None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_source" in state:  # The name in pickles of the first release.
            state["source"] = state.pop("_source")
        vars(self).update(state)

    def __getattr__(self, name: str) -> Any:
        raise UnsupportedError(
            f"Reader.{name} is not supported. Read the samples with loaders.Dataset."
        )
