"""`loader.toml`: the settings that a tuning run chose, as data that never runs code."""

import dataclasses
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from loaders import transforms as T
from loaders.errors import LoaderError, checked_int, did_you_mean
from loaders.settings import LoadSettings, WriteSettings
from loaders.storage.files import PathLike, as_path, reporting_os_errors
from loaders.transforms.adapters.torchvision import flatten_compose
from loaders.transforms.compiler import chains
from loaders.transforms.compiler.chains import Transforms
from loaders.transforms.compiler.validation import without_randomness
from loaders.transforms.steps import Function

VERSION = 1
Settings = TypeVar("Settings", WriteSettings, LoadSettings)
_MAX_BYTES = 1 << 20
_EVALUATION = {"order": "sequential", "drop_last": False}


@dataclass(frozen=True)
class Config:
    write: WriteSettings | None
    """None if the data is to be loaded as it is."""
    train: LoadSettings
    val: LoadSettings
    cores: int | None = None
    ranks: int = 1
    """The usable cores and the ranks of the host that it was tuned for."""


def read_config(path: PathLike) -> Config:
    file = as_path("The config", path)
    with reporting_os_errors("read", file), file.open("rb") as stream:
        data = stream.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise LoaderError("it is too large to be a loader config.")
        is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # As Windows PowerShell writes.
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        return _from_document(tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")))
    except UnicodeDecodeError as error:
        raise LoaderError(f"{file} is not a loader config: it is not UTF-8 text.") from error
    except (ValueError, RecursionError) as error:
        raise LoaderError(f"{file} is not valid TOML: {error}.") from error
    except LoaderError as error:
        raise LoaderError(f"In {file}: {error}") from error


def with_overrides(settings: Settings, changes: Mapping[str, Any], where: str = "") -> Settings:
    _check_keys(changes, list(vars(settings)), where)
    return dataclasses.replace(settings, **changes)


def for_validation(train: LoadSettings) -> LoadSettings:
    """In order, whole, and with the usual fixed stand-in for each random step."""
    transforms = without_randomness(train.transforms, {})
    return with_overrides(train, _EVALUATION | {"transforms": transforms})


def with_functions(transforms: Transforms, functions: Sequence[Any]) -> Transforms:
    """Gives each step that has only a label the function of that name. A Compose gives all its."""
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise LoaderError(f"functions must be a list of functions, not {functions!r}.")
    given = chains.functions_by_label([Function.of(f) for f in flatten_compose(functions)])

    def restored(step: T.Transform) -> list[T.Transform]:
        if isinstance(step, Function) and step.function is None and step.label in given:
            return [dataclasses.replace(step, function=given[step.label].function)]
        return [step]

    whole: Transforms = chains.replace_steps(restored, transforms)
    return whole


def _from_document(document: dict[str, Any]) -> Config:
    version = checked_int("version", document.get("version", VERSION), 1)
    if version > VERSION:
        raise LoaderError(f"version {version} needs a newer loader-workbench.")
    _check_keys(document, ["version", "write", "load", "tuned_for"], " at the top level")
    if not document.keys() & {"write", "load"}:
        raise LoaderError("there is neither a [write] nor a [load] table.")
    load, tuned_for = _table(document, "load"), _table(document, "tuned_for")
    val = _table(load, "val")
    _check_keys(load, [*vars(LoadSettings()), "val"], " in [load]")
    load.pop("val", None)
    for table in (load, val):
        if "transforms" in table:
            table["transforms"] = chains.from_json(table["transforms"])
    _check_keys(tuned_for, ["cores", "ranks"], " in [tuned_for]")
    train = with_overrides(LoadSettings(), load)
    write = with_overrides(WriteSettings(), _table(document, "write"), " in [write]")
    return Config(
        write if "write" in document else None,
        train,
        with_overrides(for_validation(train), val, " in [load.val]"),
        **{key: checked_int(key, value, 1) for key, value in tuned_for.items()},
    )


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise LoaderError(f"{key} must be a table, not {table!r}.")
    return dict(table)


def _check_keys(table: Mapping[str, Any], known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise LoaderError(f"There is no setting {key!r}{where}. {did_you_mean(key, known)}")
