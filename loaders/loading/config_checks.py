"""Warnings for a `loader.toml` that does not fit the data, the host, or validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from loaders.cores import default_workers, usable_cores
from loaders.errors import warn
from loaders.fields import Image
from loaders.records.base import Reader
from loaders.settings import WriteSettings
from loaders.storage.files import PathLike
from loaders.transforms.adapters.behaviour import observe
from loaders.transforms.base import Transform
from loaders.transforms.compiler.chains import every_transform
from loaders.transforms.compiler.program import example_size
from loaders.transforms.compiler.validation import random_transforms
from loaders.transforms.function import Function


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
        if isinstance(field, Image) and any(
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
