"""Finding the files that a torch dataset reads, whatever its code does to name them.

Each item is asked for, and the call is stopped as it opens its image. So the dataset names the file
itself, and nothing is read. It never gets made-up pixels, which it might keep in a cache.
"""

import builtins
import contextlib
import inspect
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from PIL import Image
from torch.utils import data

from loaders.sources import FileReader
from loaders.storage import Strings

_NATIVE_READERS = (("cv2", "imread"), ("torchvision.io.image", "read_file"))
"""The functions that open a file without Python's `open`."""
_MAX_LISTING_S = 1.0
_PATCHING = threading.RLock()


class Item(NamedTuple):
    """Where an item of a dataset comes from."""

    path: str
    requests: list[tuple[Any, int]]
    """Each dataset that was asked for it, with the index there. The innermost comes first."""


class _Stopped(BaseException):
    """Ends a call into a dataset. It is no Exception, so that the dataset's handlers let it by."""


def items_of(dataset: Any, indices: Iterable[int]) -> list[Item] | None:
    """Finds the image file of each of these items, or gives None if any opens none."""
    folder, all_indices = without_subsets(dataset)
    if is_dataset_folder(folder):
        own = all_indices[np.fromiter(indices, np.int64)].tolist()
        return [Item(os.path.abspath(folder.samples[n][0]), [(folder, n)]) for n in own]
    items: list[Item] = []
    wanted = 0

    def stop(path: str) -> None:
        if len(items) < wanted:  # A bare `except` may have sent the dataset on to another file.
            items.append(Item(path, _requests()))
            raise _Stopped

    with watching_opens(stop):
        for index in indices:
            wanted += 1
            with contextlib.suppress(_Stopped, Exception):
                dataset[index]
            if len(items) < wanted:
                return None
    return items


def _requests() -> list[tuple[Any, int]]:
    """Each dataset whose `__getitem__` is running, and the index that it was given."""
    requests = []
    frame: Any = inspect.currentframe()
    while frame and frame.f_code is not items_of.__code__:
        code = frame.f_code
        if code.co_name == "__getitem__" and code.co_argcount == 2:
            owner, index = (frame.f_locals.get(name) for name in code.co_varnames[:2])
            if isinstance(index, int | np.integer):
                requests.append((owner, int(index)))
        frame = frame.f_back
    return requests


@contextlib.contextmanager
def watching_opens(on_open: Callable[[str], None]) -> Iterator[None]:
    """Calls `on_open` with the path of each image file that this thread is about to open."""
    thread = threading.get_ident()
    endings = tuple(Image.registered_extensions())

    def watched(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            file = arguments[0] if arguments else next(iter(keywords.values()), None)
            if threading.get_ident() == thread and isinstance(file, str | bytes | os.PathLike):
                path = os.fsdecode(file)
                if path.lower().endswith(endings):
                    on_open(os.path.abspath(path))
            return function(*arguments, **keywords)

        return call

    with _PATCHING, contextlib.ExitStack() as patches:
        for namespace, name in _names_of_openers():
            patches.enter_context(
                mock.patch.object(namespace, name, watched(vars(namespace)[name]))
            )
        yield


def _names_of_openers() -> Iterator[tuple[Any, str]]:
    """Yields each module and name under which a function that opens files is found."""
    yield builtins, "open"
    yield io, "open"
    for home, name in _NATIVE_READERS:
        if function := getattr(sys.modules.get(home), name, None):
            for module in list(sys.modules.values()):  # Any of them may have imported it by name.
                if getattr(module, "__dict__", {}).get(name) is function:
                    yield module, name


def opens_one_file(dataset: Any, index: int) -> bool:
    """Whether fetching an item opens one image file, and so no mask or second image."""
    paths: set[str] = set()
    with watching_opens(paths.add), contextlib.suppress(Exception):  # The loader will raise it.
        dataset[index]
    return len(paths) == 1 or is_dataset_folder(without_subsets(dataset)[0])


def reader_of(paths: list[str]) -> FileReader:
    """Makes a reader in which each of these files is a sample."""
    root = os.path.commonpath([os.path.dirname(min(paths)), os.path.dirname(max(paths))])
    names = Strings.of(path[len(root) :].lstrip(os.sep) for path in paths)
    return FileReader.of_files(Path(root), Strings.of(paths), names)


def without_subsets(dataset: Any) -> tuple[Any, np.ndarray]:
    """Gives the dataset under any Subsets, and the index there of each item."""
    indices = np.arange(len(dataset))
    while type(dataset) is data.Subset:
        indices = np.asarray(dataset.indices)[indices]
        dataset = dataset.dataset
    return dataset, indices


def is_dataset_folder(dataset: Any) -> bool:
    """Whether it is torchvision's ImageFolder or DatasetFolder, with their own `__getitem__`."""
    from torchvision.datasets import DatasetFolder

    return getattr(type(dataset), "__getitem__", None) is DatasetFolder.__getitem__


def is_hugging_face(dataset: Any) -> bool:
    return any(base.__module__ == "datasets.arrow_dataset" for base in type(dataset).__mro__)


def shards_of(dataset: Any) -> list[str]:
    """The files of a WebDataset or of a Hugging Face dataset, which hold many samples each."""
    if is_hugging_face(dataset):
        return [file["filename"] for file in dataset.cache_files]
    if type(dataset).__module__.startswith("webdataset.") and hasattr(dataset, "pipeline"):
        return [str(url).removeprefix("file:") for url in getattr(dataset.pipeline[0], "urls", [])]
    return []


def listing_s(dataset: Any) -> float | None:
    """How long torchvision takes to list an ImageFolder. Some classes are timed, and scaled up."""
    while type(dataset) is data.Subset:
        dataset = dataset.dataset
    if not is_dataset_folder(dataset):
        return None
    start_s = time.perf_counter()
    listed = 0
    for name, label in dataset.class_to_idx.items():
        with contextlib.suppress(OSError, ValueError):
            listed += len(dataset.make_dataset(dataset.root, {name: label}, dataset.extensions))
        if time.perf_counter() - start_s > _MAX_LISTING_S:
            break
    return (time.perf_counter() - start_s) * len(dataset) / listed if listed else None
