"""The module in which pickles from the first release look for these classes."""

from loaders.transforms.function import Function
from loaders.transforms.multiview import FiveCrop, TenCrop, Views
from loaders.transforms.normalize import FLOAT_DTYPES, Normalize

__all__ = ["FLOAT_DTYPES", "FiveCrop", "Function", "Normalize", "TenCrop", "Views"]
