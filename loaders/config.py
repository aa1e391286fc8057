"""`loader.toml`: the settings that a tuning run chose, as data that never runs code."""

import dataclasses
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from loaders import transforms as T
from loaders.errors import LoaderError, checked_int, did_you_mean
from loaders.settings import LOAD_SETTINGS, LoadSettings, WriteSettings
from loaders.sources.text import decode_text
from loaders.storage.files import PathLike, as_path, reporting_os_errors
from loaders.transforms.compiler import chains
from loaders.transforms.compiler.checking import Transforms
from loaders.transforms.compiler.saving import from_json
from loaders.transforms.compiler.validation import without_randomness
from loaders.transforms.function import Function
from loaders.transforms.translations.composing import flatten_compose, untranslated_parts

VERSION = 1
Settings = TypeVar("Settings", WriteSettings, LoadSettings)
_MAX_BYTES = 1 << 20
_VALIDATION_SETTINGS = {"order": "sequential", "drop_last": False}


@dataclass(frozen=True)
class Config:
    """The checked contents of a loader.toml."""

    write: WriteSettings | None
    """None if the data is to be loaded as it is."""
    train: LoadSettings
    val: LoadSettings
    cores: int | None = None
    """The usable cores of the host that it was tuned for."""
    ranks: int = 1
    """The training processes that shared that host."""


def read_config(path: PathLike) -> Config:
    """Reads and checks a loader.toml. Every error names the file."""
    file = as_path("The config", path)
    with reporting_os_errors("read", file), file.open("rb") as stream:
        data = stream.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise LoaderError("it is too large to be a loader config.")
        return _from_document(tomllib.loads(decode_text(data).text))
    except UnicodeDecodeError as error:
        raise LoaderError(f"{file} is not a loader config: it is not UTF-8 text.") from error
    except (ValueError, RecursionError) as error:
        raise LoaderError(f"{file} is not valid TOML: {error}.") from error
    except LoaderError as error:
        raise LoaderError(f"In {file}: {error}") from error


def with_overrides(settings: Settings, changes: Mapping[str, Any], where: str = "") -> Settings:
    """Returns the settings with some changed. `where` follows an unknown name in its error."""
    _check_keys(changes, [field.name for field in dataclasses.fields(settings)], where)
    return dataclasses.replace(settings, **changes)


def for_validation(train: LoadSettings) -> LoadSettings:
    """Derives validation's settings from training's.

    Every sample is loaded, in order. Each random transform is replaced by its usual fixed
    stand-in, or left out.
    """
    transforms = without_randomness(train.transforms, {})
    return with_overrides(train, _VALIDATION_SETTINGS | {"transforms": transforms})


def with_functions(transforms: Transforms, functions: Sequence[Any]) -> Transforms:
    """Puts back the Python functions that were saved as labels only, matching them by label.

    A Compose among `functions` supplies all the functions that it holds.
    """
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise LoaderError(f"functions must be a list of functions, not {functions!r}.")
    # A config names either the steps that have no translation, or, if it is older, whole pipelines.
    given = chains.functions_by_label([Function.of(f) for f in flatten_compose(functions)])
    given = chains.functions_by_label(untranslated_parts(functions)) | given

    def restore(saved: T.Transform) -> list[T.Transform]:
        if isinstance(saved, Function) and saved.function is None and saved.label in given:
            return [dataclasses.replace(saved, function=given[saved.label].function)]
        return [saved]

    restored: Transforms = chains.replace_transforms(restore, transforms)
    return restored


def _from_document(document: dict[str, Any]) -> Config:
    """Checks the parsed TOML and makes its settings."""
    version = checked_int("version", document.get("version", VERSION), 1)
    if version > VERSION:
        raise LoaderError(f"version {version} needs a newer loader-workbench.")
    _check_keys(document, ["version", "write", "load", "tuned_for"], " at the top level")
    if not document.keys() & {"write", "load"}:
        raise LoaderError("there is neither a [write] nor a [load] table.")
    train, val = _train_and_val(_table(document, "load"))
    write = None
    if "write" in document:
        write = with_overrides(WriteSettings(), _table(document, "write"), " in [write]")
    tuned_for = _table(document, "tuned_for")
    _check_keys(tuned_for, ["cores", "ranks"], " in [tuned_for]")
    host = {key: checked_int(key, value, 1) for key, value in tuned_for.items()}
    return Config(write, train, val, **host)


def _train_and_val(load: dict[str, Any]) -> tuple[LoadSettings, LoadSettings]:
    """Makes the settings of [load], and of [load.val], which holds only what differs."""
    val = _table(load, "val")
    _check_keys(load, [*LOAD_SETTINGS, "val"], " in [load]")
    load.pop("val", None)
    for table in (load, val):
        if "transforms" in table:
            table["transforms"] = from_json(table["transforms"])
    train = LoadSettings(**load)
    return train, with_overrides(for_validation(train), val, " in [load.val]")


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """Returns a copy of a table, or an empty one if it is missing."""
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise LoaderError(f"{key} must be a table, not {table!r}.")
    return dict(table)


def _check_keys(table: Mapping[str, Any], known: Collection[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise LoaderError(f"There is no setting {key!r}{where}. {did_you_mean(key, known)}")
