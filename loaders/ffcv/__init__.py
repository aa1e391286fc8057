"""FFCV's API on this package's Loader. docs/migration.md lists the differences."""

import sys

from loaders.ffcv import fields, loader, pipeline, transforms, traversal_order
from loaders.ffcv.loader import Loader
from loaders.ffcv.writer import DatasetWriter

__all__ = [
    "DatasetWriter",
    "Loader",
    "fields",
    "loader",
    "pipeline",
    "transforms",
    "traversal_order",
]

# FFCV spreads its names over many modules, and scripts import from any of them. Each of
# those paths is made an alias of the one module here that has its names.
_SUBMODULES = {
    fields: "base basics bytes json ndarray rgb_image",
    loader: "loader",
    pipeline: "allocation_query compiler operation pipeline_spec state",
    transforms: "color_jitter common cutout flip mixup module normalize ops poisoning "
    "random_resized_crop replace_label translate",
    traversal_order: "base",
}
for _module, _names in _SUBMODULES.items():
    for _name in _names.split():
        sys.modules[f"{_module.__name__}.{_name}"] = _module
        setattr(_module, _name, _module)
