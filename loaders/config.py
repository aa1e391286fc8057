"""`loader.toml`: the settings that a tuning run chose, as data that never runs code."""

import dataclasses
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from loaders.cores import default_workers, usable_cores
from loaders.errors import LoaderError, check_choice, checked_int, suggestion
from loaders.records.base import Reader
from loaders.settings import LoadSettings, WriteSettings
from loaders.storage.files import PathLike, as_path, reporting_os_errors
from loaders.transforms import steps
from loaders.transforms.steps import Transform, Transforms

VERSION = 1
Settings = TypeVar("Settings", WriteSettings, LoadSettings)
_MAX_BYTES = 1 << 20
_EVALUATION = {"order": "sequential", "drop_last": False}
_IMAGENET_CROP_SHARE = 224 / 256


@dataclass(frozen=True)
class Config:
    write: WriteSettings | None
    """None if the data is to be loaded as it is."""
    train: LoadSettings
    val: LoadSettings
    cores: int | None = None
    ranks: int = 1
    """The usable cores and the ranks of the host that it was tuned for."""

    def mismatches(self, reader: Reader, check_cores: bool) -> Iterator[str]:
        """Reasons why the tuned rate may not be reached here, each to follow the file's name."""
        tuned = self.write.in_effect() if self.write else None
        if tuned is not None and tuned != reader.write_settings:
            found = reader.write_settings
            actual = f"was written with {found}" if found else "is not a record file"
            yield f"was tuned for data written with {tuned}, but {reader.path} {actual}."
        if check_cores and self.cores and max(self.cores // self.ranks, 1) != default_workers():
            yield (
                f"was tuned for {self.cores} cores and {self.ranks} rank(s) per host. This rank "
                f"has {default_workers()} of {usable_cores()} cores: tune again here, or pass "
                "num_workers."
            )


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


def overridden(settings: Settings, changes: Mapping[str, Any], where: str = "") -> Settings:
    _check_keys(changes, list(vars(settings)), where)
    return dataclasses.replace(settings, **changes)


def for_validation(train: LoadSettings) -> LoadSettings:
    """In order, whole, and with the usual fixed stand-in for each random step."""

    def fixed(chain: Any) -> list[Transform]:
        kept: list[Transform] = []
        for step in chain:
            match step:
                case steps.RandomResizedCrop((height, width)):
                    side = min(round(max(height, width) / _IMAGENET_CROP_SHARE), steps.MAX_SIDE)
                    kept += [steps.Resize(side), steps.CenterCrop((height, width))]
                case steps.RandomHorizontalFlip() | steps.Function(takes_rng=True):
                    pass
                case _:
                    kept.append(step)
        return kept

    return overridden(train, _EVALUATION | {"transforms": _per_chain(fixed, train.transforms)})


def by_label(chain: Iterable[Transform]) -> dict[str, steps.Function]:
    """The Python functions among these steps, which a file can tell apart only by name."""
    found: dict[str, steps.Function] = {}
    for step in (step for step in chain if isinstance(step, steps.Function)):
        if found.setdefault(step.label, step).function != step.function:
            raise LoaderError(
                f"Two different functions are called {step.label}. Give each its own name."
            )
    return found


def with_functions(transforms: Transforms, functions: Sequence[Callable[..., Any]]) -> Transforms:
    """Gives each step that has only a label the function of that name."""
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise LoaderError(f"functions must be a list of functions, not {functions!r}.")
    given = by_label(map(steps.Function.of, functions))

    def restored(step: Transform) -> Transform:
        if isinstance(step, steps.Function) and step.function is None:
            return given.get(step.label, step)
        return step

    whole: Transforms = _per_chain(lambda chain: list(map(restored, chain)), transforms)
    return whole


def transforms_to_json(transforms: Transforms) -> Any:
    return _per_chain(lambda chain: [steps.to_json(step) for step in chain], transforms)


def transforms_from_json(described: Any) -> Transforms:
    def chain(tables: Any) -> list[Transform]:
        if not isinstance(tables, list):
            raise LoaderError(f"transforms must be a list of tables, not {tables!r}.")
        return [_step_from_json(table) for table in tables]

    transforms: Transforms = _per_chain(chain, described)
    return transforms


def _per_chain(function: Any, transforms: Any) -> Any:
    if isinstance(transforms, Mapping):
        return {name: function(chain) for name, chain in transforms.items()}
    return function(transforms)


def _step_from_json(table: Any) -> Transform:
    if not isinstance(table, dict) or "name" not in table:
        raise LoaderError(f'a transform is like {{ name = "Resize", size = 256 }}, not {table!r}.')
    arguments = dict(table)
    name = arguments.pop("name")
    check_choice("a transform's name", name, steps.BY_NAME)
    parameters = dataclasses.fields(steps.BY_NAME[name])
    _check_keys(arguments, [parameter.name for parameter in parameters], f" in {name}")
    for parameter in parameters:
        if parameter.default is dataclasses.MISSING and parameter.name not in arguments:
            raise LoaderError(f"{name} needs a {parameter.name}.")
    return steps.BY_NAME[name](**arguments)


def _from_document(document: dict[str, Any]) -> Config:
    version = checked_int("version", document.get("version", VERSION), 1)
    if version > VERSION:
        raise LoaderError(f"version {version} needs a newer loader-workbench.")
    _check_keys(document, ["version", "write", "load", "tuned_for"], " at the top level")
    if not document.keys() & {"write", "load"}:
        raise LoaderError("there is neither a [write] nor a [load] table.")
    load, tuned_for = _table(document, "load"), _table(document, "tuned_for")
    val = _table(load, "val")
    load.pop("val", None)
    for table in (load, val):
        if "transforms" in table:
            table["transforms"] = transforms_from_json(table["transforms"])
    _check_keys(tuned_for, ["cores", "ranks"], " in [tuned_for]")
    train = overridden(LoadSettings(), load, " in [load]")
    write = overridden(WriteSettings(), _table(document, "write"), " in [write]")
    return Config(
        write if "write" in document else None,
        train,
        overridden(for_validation(train), val, " in [load.val]"),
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
            raise LoaderError(f"There is no setting {key!r}{where}. {suggestion(key, known)}")
