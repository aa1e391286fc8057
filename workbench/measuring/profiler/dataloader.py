"""A copy of a torch DataLoader over an image folder that times each sample's stages."""

import contextlib
import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch.utils import data

from loaders import fields
from loaders.sources import FileReader
from loaders.storage import Strings
from loaders.timeline import JOB_TIMING, now_ns

_MAX_LISTING_S = 1.0
_COPIED_SETTINGS = (
    "num_workers",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
    "in_order",
)


class FolderInUse(NamedTuple):
    """A torchvision DatasetFolder, and the indices of it that a DataLoader has."""

    folder: Any
    indices: np.ndarray


def image_folder_of(loader: Any) -> FolderInUse | None:
    """Finds the DatasetFolder under a plain DataLoader, looking through any Subsets."""
    if type(loader) is not data.DataLoader or loader.batch_sampler is None:
        return None
    from torchvision.datasets import DatasetFolder

    dataset: Any = loader.dataset
    subsets = []
    while type(dataset) is data.Subset:
        subsets.append(np.asarray(dataset.indices))
        dataset = dataset.dataset
    # A subclass with its own __getitem__ could do anything, so it stays a black box.
    if getattr(type(dataset), "__getitem__", None) is not DatasetFolder.__getitem__:
        return None
    indices = np.arange(len(dataset))
    for subset in reversed(subsets):
        indices = indices[subset]
    return FolderInUse(dataset, indices)


def files_of(folder: Any, indices: np.ndarray) -> FileReader:
    """Makes a reader of these samples of a DatasetFolder."""
    paths, labels = zip(*(folder.samples[index] for index in indices.tolist()), strict=True)
    root = Path(folder.root).absolute()
    names = Strings.of(os.path.relpath(path, root) for path in paths)
    reader = FileReader.of_files(root, Strings.of(map(os.path.abspath, paths)), names)
    reader.add("label", fields.Int(), np.array(labels))
    return reader


def listing_s(folder: Any) -> float | None:
    """How long torchvision takes to list the folder. Some classes are timed, and scaled up."""
    start_s = time.perf_counter()
    listed = 0
    for name, label in folder.class_to_idx.items():
        with contextlib.suppress(OSError, ValueError):
            listed += len(folder.make_dataset(folder.root, {name: label}, folder.extensions))
        if time.perf_counter() - start_s > _MAX_LISTING_S:
            break
    return (time.perf_counter() - start_s) * len(folder) / listed if listed else None


def timed_copy(loader: Any, batches: list[list[int]] | None, workers: int | None) -> Any:
    """Copies a DataLoader so that it yields each batch with its samples' JOB_TIMING rows.

    `batches` and `workers` replace the loader's own, unless they are None.
    """
    settings: dict[str, Any] = {name: getattr(loader, name) for name in _COPIED_SETTINGS}
    settings["num_workers"] = workers or loader.num_workers
    return data.DataLoader(
        _TimedFolder(loader.dataset),
        batch_sampler=batches or loader.batch_sampler,
        collate_fn=_TimedCollate(loader.collate_fn),
        **settings,
    )


class _TimedFile(io.FileIO):
    """A file that adds up the time spent in its system calls.

    Pillow reads it in its own small pieces, and on a network share each may be a round trip.
    """

    def __init__(self, path: str) -> None:
        self.wall_ns = 0
        self.cpu_ns = 0
        self.read_bytes = 0
        self._timed(super().__init__, path)

    def readinto(self, buffer: Any) -> int:
        count: int = self._timed(super().readinto, buffer)
        self.read_bytes += count
        return count

    def readall(self) -> bytes:
        content: bytes = self._timed(super().readall)
        self.read_bytes += len(content)
        return content

    def close(self) -> None:
        self._timed(super().close)

    def _timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        start_ns = now_ns()
        start_cpu_ns = time.thread_time_ns()
        result = call(*arguments)
        self.wall_ns += now_ns() - start_ns
        self.cpu_ns += time.thread_time_ns() - start_cpu_ns
        return result


class _TimedFolder(data.Dataset[Any]):
    """Does what DatasetFolder.__getitem__ does, and gives each sample with its timings.

    Attributes are the real dataset's, for a worker_init_fn that looks at them.
    """

    def __init__(self, dataset: Any) -> None:
        vars(self)["_dataset"] = dataset

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dataset, name, value)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        from torchvision.datasets.folder import default_loader, pil_loader

        job = dict.fromkeys(JOB_TIMING.names or (), 0)
        folder = self._dataset
        while isinstance(folder, data.Subset):
            index = folder.indices[index]
            folder = folder.dataset
        path, target = folder.samples[index]
        start_ns = now_ns()
        start_cpu_ns = time.thread_time_ns()
        if folder.loader in (default_loader, pil_loader):
            file = _TimedFile(path)
            with io.BufferedReader(file) as buffered:
                image = Image.open(buffered).convert("RGB")
            read_end_ns = start_ns + file.wall_ns
            read_end_cpu_ns = start_cpu_ns + file.cpu_ns
            job["read_bytes"] = file.read_bytes
        else:  # One call reads and decodes. Its time off the CPU is taken as reading.
            image = folder.loader(path)
            read_end_ns = now_ns() - (time.thread_time_ns() - start_cpu_ns)
            read_end_cpu_ns = start_cpu_ns
        job["decode_ns"] = now_ns() - read_end_ns
        if folder.transform is not None:
            image = folder.transform(image)
        if folder.target_transform is not None:
            target = folder.target_transform(target)
        job.update(
            values=1,
            worker=getattr(data.get_worker_info(), "id", 0),
            read_start_ns=start_ns,
            read_end_ns=read_end_ns,
            read_cpu_ns=read_end_cpu_ns - start_cpu_ns,
            work_start_ns=read_end_ns,
            work_end_ns=now_ns(),
            work_cpu_ns=time.thread_time_ns() - read_end_cpu_ns,
        )
        return (image, target), tuple(job.values())


class _TimedCollate:
    """Collates the samples with the user's function, and their timings into one array."""

    def __init__(self, collate: Callable[[list[Any]], Any]) -> None:
        self._collate = collate

    def __call__(self, items: list[Any]) -> Any:
        samples, jobs = zip(*items, strict=True)
        return self._collate(list(samples)), np.array(list(jobs), JOB_TIMING)
