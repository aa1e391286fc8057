"""How this package recognises a `loaders.Dataset`, which lives in a layer above it."""

from loaders.fields import Field
from loaders.records.base import Stored


class SourceHolder:
    """An object that holds an open source, and can stand wherever a path to that source can."""

    def __source__(self) -> Stored:
        """Returns the source, with all of its fields."""
        raise NotImplementedError

    @property
    def fields(self) -> dict[str, Field]:
        """The fields that the holder gives, which may be a choice among the source's."""
        raise NotImplementedError
