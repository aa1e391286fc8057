"""A Loader from a `loader.toml`: its keywords, and warnings where the file does not fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from loaders import config
from loaders.cores import default_workers, usable_cores
from loaders.errors import warn
from loaders.fields import AnyImage
from loaders.loading.order.choosing import DECIDED_BY_A_BATCH_SAMPLER
from loaders.records.base import Reader
from loaders.settings import LOAD_SETTINGS, LoadSettings, WriteSettings
from loaders.storage.files import PathLike
from loaders.transforms.adapters.behaviour import observe
from loaders.transforms.base import Transform
from loaders.transforms.compiler.chains import every_transform
from loaders.transforms.compiler.program import example_size
from loaders.transforms.compiler.validation import random_transforms
from loaders.transforms.function import Function


def keywords(
    stored: LoadSettings, overrides: Mapping[str, Any], functions: Sequence[Any]
) -> dict[str, Any]:
    """Gives a Loader's keywords: a config's settings with their functions, and the overrides."""
    changes = {name: value for name, value in overrides.items() if name in LOAD_SETTINGS}
    if overrides.get("batch_sampler") is not None:
        changes = {n: getattr(LoadSettings, n) for n in DECIDED_BY_A_BATCH_SAMPLER} | changes
    if overrides.get("shuffle") is False:
        changes.setdefault("order", "sequential")
    settings = config.with_overrides(stored, changes)
    transforms = config.with_functions(settings.transforms, functions)
    return {**overrides, **vars(settings), "transforms": transforms}


def warn_if_stored_otherwise(path: PathLike, tuned: WriteSettings, reader: Reader) -> None:
    """Warns if the data was not written as the config says, so the tuned rate may not be met."""
    wanted = tuned.in_effect()
    found = reader.write_settings
    if wanted != found:
        actual = f"was written with {found}" if found else "is not a record file"
        warn(f"{path} was tuned for data written with {wanted}, but {reader.path} {actual}.")


def warn_if_validation_is_random(
    path: PathLike, chains: Mapping[str, Sequence[Transform]], reader: Reader
) -> None:
    """Warns of the transforms, in any field's chain, that can give another result in each epoch."""
    names = []
    for name, chain in chains.items():
        field = reader.fields[name]
        behaviours = {}
        if isinstance(field, AnyImage) and any(
            isinstance(s, Function) for s in every_transform(chain)
        ):
            behaviours = observe(chain, field, example_size(reader, name))
        names += random_transforms(chain, behaviours)
    if names:
        warn(
            f"Validation can differ between epochs, because these steps of [load.val] in "
            f"{path} are random: {', '.join(names)}. Edit the file, or pass your validation "
            "transforms as transforms."
        )


@dataclass
class CoresCheck:
    """Warns once if this rank's share of the cores is not the one that a config was tuned for."""

    path: PathLike
    cores: int
    ranks: int
    has_warned: bool = False

    def __call__(self) -> None:
        if not self.has_warned and max(self.cores // self.ranks, 1) != default_workers():
            self.has_warned = True
            warn(
                f"{self.path} was tuned for {self.cores} cores and {self.ranks} rank(s) per host. "
                f"This rank has {default_workers()} of {usable_cores()} cores: tune again here, "
                "or pass num_workers."
            )
