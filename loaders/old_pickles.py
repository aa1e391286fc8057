"""Lets pickle find the classes that have moved since a release.

A Dataset or a Loader can end up in a checkpoint, and a pickle names each class by its module.
"""

import sys
from types import ModuleType

from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.checkpoint import EpochPosition, Progress
from loaders.loading.order.quasi_random import BlockSizes
from loaders.records.subset import Subset
from loaders.sources.formats.huggingface import HuggingFaceReader
from loaders.sources.formats.parquet import ParquetSource
from loaders.sources.formats.zip import ZipReader
from loaders.transforms import FiveCrop, Normalize, RandomChoice, TenCrop, Views
from loaders.transforms.function import Function

_MOVED_CLASSES: dict[str, dict[str, type]] = {
    "loaders.loading.front": {"Front": FrontEnd},
    "loaders.loading.progress": {"Place": EpochPosition, "Progress": Progress},
    "loaders.loading.quasi_random": {"RunSizes": BlockSizes},
    "loaders.records.view": {"View": Subset},
    "loaders.sources.arrow": {
        "HuggingFaceReader": HuggingFaceReader,
        "ParquetSource": ParquetSource,
    },
    "loaders.sources.zip": {"ZipReader": ZipReader},
    "loaders.transforms.batchwise": {"RandomChoice": RandomChoice},
    "loaders.transforms.steps": {
        "FiveCrop": FiveCrop,
        "Function": Function,
        "Normalize": Normalize,
        "TenCrop": TenCrop,
        "Views": Views,
    },
}
"""By the module that they have left, the classes under the names that they had there."""


def register_old_modules() -> None:
    """Puts each class back into its old module. One that is gone is made anew, with these alone."""
    for name, classes in _MOVED_CLASSES.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(classes)
