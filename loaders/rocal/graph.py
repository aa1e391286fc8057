"""The description of a pipeline, which the `fn` calls build up inside `with pipeline:`."""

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


def raise_unsupported(name: str) -> NoReturn:
    """Raises the error for a name that rocAL has and this package lacks."""
    raise UnsupportedError(f"rocAL's {name} is not supported.")


def reports_bad_arguments(function: Function) -> Function:
    """Makes a function raise a LoaderError for arguments that it does not take."""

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
    """The settings that a pipeline's operators have given, and the random nodes they use."""

    settings: dict[str, Any] = field(default_factory=dict)
    reader_defaults: dict[str, Any] = field(default_factory=dict)
    """The reader's settings that a decoder may override."""
    used_random_nodes: list[object] = field(default_factory=list)

    def use_once(self, node: object, what: str) -> None:
        """Records that an operator uses a random node, and refuses a second use.

        In rocAL both operators would get the same numbers from it. Here each would draw its own.
        """
        if any(node is used for used in self.used_random_nodes):
            raise LoaderError(f"One {what} for two operators is not supported. Make one for each.")
        self.used_random_nodes.append(node)

    def add_settings(self, **given: Any) -> None:
        """Records the settings that are neither None nor empty.

        A reader and a decoder may both give a setting. They must then agree.
        """
        for name, value in given.items():
            if value is None or value == "":
                continue
            earlier = self.settings.setdefault(name, value)
            if earlier != value:
                raise LoaderError(
                    f"The pipeline has {name}={earlier!r} in one place, and {value!r} in another."
                )


CURRENT_GRAPH: contextvars.ContextVar[Graph | None] = contextvars.ContextVar("graph", default=None)


def current_graph() -> Graph:
    """The graph of the pipeline whose `with` block is open."""
    graph = CURRENT_GRAPH.get()
    if graph is None:
        raise LoaderError("Call fn's functions inside `with pipeline:`, or in a @pipeline_def.")
    return graph


@dataclass(frozen=True)
class CoinFlip:
    """The output of `fn.random.coin_flip`."""

    probability: float


@dataclass(frozen=True)
class Images:
    """The output of a decoder or an operator: the transforms that lead up to it."""

    transforms: tuple[T.Transform, ...] = ()
    random_crop: tuple[Any, Any] | None = None
    """The ranges of area and aspect ratio of a crop that still waits for a resize to size it."""
    layout: str = types.NHWC
    dtype: str = types.UINT8
    mean: Any = 0
    std: Any = 1
    """With `mean`, how they have been normalised, on the scale of 0 to 255."""

    def __post_init__(self) -> None:
        check_choice("output_layout", self.layout, (types.NHWC, types.NCHW))
        check_choice("output_dtype", self.dtype, (types.UINT8, types.FLOAT, types.FLOAT16))
