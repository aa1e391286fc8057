"""Aliases of the classes that old pickles name."""

from loaders.sources.formats.huggingface import HuggingFaceReader
from loaders.sources.formats.parquet import ParquetSource

__all__ = ["HuggingFaceReader", "ParquetSource"]
