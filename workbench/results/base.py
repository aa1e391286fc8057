"""What all results share: validation, saving and opening."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from loaders.errors import LoaderError
from loaders.storage import PathLike, as_path, reporting_os_errors, write_text
from workbench.results.units import printable

VERSION = 1
_PEEKED_BYTES = 64

Cause = Literal[
    "read", "decode", "transform", "transfer", "other", "collate", "handover", "startup"
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
COMMON_CAUSES = CAUSES[:5]
"""The causes that every profile lists. Only a DataLoader has the others."""
Cache = Literal["warm", "cold"]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Text = Annotated[str, PlainValidator(str)]
"""A string that may hold lone surrogates, as Python keeps a file name that is not UTF-8."""


CACHE_SHARE_OF_MEMORY = 0.75
"""The memory that the page cache is taken to get. The rest is the trainer's and the system's."""


class Result(BaseModel):
    """Data that is checked when it is made or opened, and is saved as JSON."""

    model_config = ConfigDict(allow_inf_nan=False)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Gives their defaults to the fields that a pickle from an earlier release lacks."""
        values = vars(self.model_construct(**state["__dict__"]))
        super().__setstate__(state | {"__dict__": values})


class Estimate(Result):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Machine(Result):
    """The host that was measured. Cores and memory are within any affinity or container limit."""

    host: Text
    cpu: Text
    cores: Count
    memory_bytes: Count
    system: Text
    decoder: str
    versions: dict[str, str]


class Storage(Result):
    """A path, and the file system that it is on."""

    path: Text
    mount: Text
    file_system: Text

    @property
    def is_remote(self) -> bool:
        """Whether it is object storage. `mount` is then the bucket."""
        return self.mount.startswith(f"{self.file_system}://")


Place = Storage
"""The name by which pickles of the first release refer to it."""


class Document(Result):
    """A result that is a file of its own."""

    kind: str
    version: int = VERSION
    created: str
    machine: Machine

    def as_json(self) -> str:
        # pydantic's own JSON refuses surrogates. `printable` spells them as JSON's escapes.
        text = json.dumps(self.model_dump(), ensure_ascii=False, separators=(",", ":"))
        return printable(text) + "\n"

    def save(self, path: PathLike) -> Path:
        """Writes it as JSON, and returns the path."""
        file = as_path(f"The {self.kind}'s file", path)
        write_text(file, self.as_json())
        return file


Opened = TypeVar("Opened", bound=Document)


def open_document(path: PathLike, kinds: Mapping[str, type[Opened]]) -> Opened:
    """Opens and checks a saved result. `kinds` has the class for each `kind` that it may have."""
    file = as_path("The file to open", path)
    with reporting_os_errors("read", file), file.open("rb") as stream:
        data = stream.read(_PEEKED_BYTES)
        if b"{" in data:  # Otherwise it may be a whole dataset, given by mistake.
            data += stream.read()
    try:
        document: Any = json.loads(data)
        kind = kinds[document["kind"]]
        version = int(document["version"])
    except (ValueError, TypeError, LookupError, RecursionError, OverflowError) as error:
        wanted = " or ".join(kinds)
        raise LoaderError(f"{file} is not a saved {wanted}, or is cut short.") from error
    if version > VERSION:
        raise LoaderError(f"{file} has version {version}, which needs a newer loader-workbench.")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise LoaderError(f"{file} is damaged at {where}: {first['msg']}.") from error
    except LoaderError as error:
        raise LoaderError(f"{file} is damaged: {error}") from error
