"""Other people's data. `opening` tells its kind from what the user gave."""

from loaders.sources.opening import open_reader, open_source

__all__ = ["open_reader", "open_source"]
