"""Converting a source to a record file, a .beton file or a folder of shards.

write.py checks the arguments. conversion.py writes one file, and shards.py calls it for each shard.
encoding.py turns each sample into bytes, which `loaders.records` lays out.

The names here are those that the workbench uses. They are not public API.
"""

from loaders.writing.images import store_image
from loaders.writing.notices import random_fields
from loaders.writing.progress import ProgressCallback, reporting_progress

__all__ = ["ProgressCallback", "random_fields", "reporting_progress", "store_image"]
