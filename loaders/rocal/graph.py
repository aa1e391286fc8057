"""What the `fn` calls of a pipeline have described."""

import contextvars
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar, cast

from loaders import transforms as T
from loaders.errors import LoaderError, UnsupportedError, check_choice
from loaders.rocal import types

Function = TypeVar("Function", bound=Callable[..., Any])


def unsupported(name: str) -> NoReturn:
    raise UnsupportedError(f"rocAL's {name} is not supported.")


def strict(function: Function) -> Function:
    """An argument that it does not take is a LoaderError."""

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            inspect.signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise LoaderError(
                f"This call of {function.__qualname__} is not supported: {error}."
            ) from error
        return function(*arguments, **keywords)

    return cast(Function, checked)


@dataclass
class Graph:
    """Readers and decoders may both give a setting. They must then agree."""

    settings: dict[str, Any] = field(default_factory=dict)
    drawn: list[object] = field(default_factory=list)

    def draw(self, node: object, what: str) -> None:
        """In rocAL two operators would get the same numbers from it, and here each has its own."""
        if any(node is used for used in self.drawn):
            raise LoaderError(f"One {what} for two operators is not supported. Make one for each.")
        self.drawn.append(node)

    def note(self, **given: Any) -> None:
        for name, value in given.items():
            if value is not None and value != "" and self.settings.setdefault(name, value) != value:
                raise LoaderError(
                    f"The pipeline has {name}={self.settings[name]!r} in one place, and {value!r} "
                    "in another."
                )


CURRENT: contextvars.ContextVar[Graph | None] = contextvars.ContextVar("graph", default=None)


def current() -> Graph:
    if (graph := CURRENT.get()) is None:
        raise LoaderError("Call fn's functions inside `with pipeline:`, or in a @pipeline_def.")
    return graph


@dataclass(frozen=True)
class CoinFlip:
    probability: float


@dataclass(frozen=True)
class Images:
    """An output of an operator."""

    steps: tuple[T.Transform, ...] = ()
    random_crop: tuple[Any, Any] | None = None
    """Areas and ratios, until a resize gives the crop a size."""
    layout: str = types.NHWC
    dtype: str = types.UINT8

    def __post_init__(self) -> None:
        check_choice("output_layout", self.layout, (types.NHWC, types.NCHW))
        check_choice("output_dtype", self.dtype, (types.UINT8, types.FLOAT, types.FLOAT16))
