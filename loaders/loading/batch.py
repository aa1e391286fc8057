"""One batch: where its values go, and the tuple that the caller gets."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.devices.ring import PinnedRing
from loaders.devices.transfer import HostImages
from loaders.errors import LoaderError
from loaders.imaging.formats import MAX_PIXELS
from loaders.imaging.staging import STAGED
from loaders.loading.memory import BatchMemory
from loaders.loading.stages import UNREADABLE, VALUE
from loaders.native import Scratch, address_of
from loaders.records.base import Reader
from loaders.timeline import now_ns
from loaders.transforms import run
from loaders.transforms.plan import Plan

Memory = BatchMemory | PinnedRing


class Batch:
    """Owns all of the memory that its `values` point to."""

    def __init__(
        self,
        reader: Reader,
        names: tuple[str, ...],
        plans: Mapping[str, Plan],
        memory: Mapping[str, Memory],
        indices: np.ndarray,
        draws: np.ndarray,
        stages_jpegs: bool,
    ) -> None:
        self.submitted_ns = now_ns()
        self.indices, self._reader, self._names, self._plans = indices, reader, names, plans
        self._stored = [name for name in reader.blobs if name in names]
        self._read_errors: dict[int, LoaderError] = {}
        self._table = np.zeros((len(indices), len(self._stored)), VALUE)
        self.values = self._table.reshape(-1)
        self._outputs: dict[str, Callable[[], Any]] = {}
        for name, column in zip(self._stored, self._table.T, strict=True):
            reader.locate(name, indices, column)
            if name in plans:
                column["draw"] = draws
                self._outputs[name] = _image_output(
                    reader, name, indices, column, plans[name], memory[name], stages_jpegs
                )
            else:
                self._outputs[name] = _bytes_output(reader, name, indices, column)

    def read(self, number: int) -> bytes:
        row, column = divmod(number, len(self._stored))
        try:
            return self._reader.read(self._stored[column], int(self.indices[row]))
        except LoaderError as error:
            self._read_errors[number] = error
            raise

    def finish(self) -> tuple[Any, ...]:
        for failed in np.flatnonzero(self.values["status"])[:1].tolist():
            raise self._read_errors.get(failed) or self._error(*divmod(failed, len(self._stored)))
        return tuple(self._output(name) for name in self._names)

    def _output(self, name: str) -> Any:
        if name in self._outputs:
            return self._outputs[name]()
        if name == fields.NAME:
            return [self._reader.name(index) for index in self.indices.tolist()]
        if name == fields.INDEX:
            return torch.from_numpy(self.indices.copy())
        if name == fields.POSITION:
            return torch.from_numpy(self._reader.positions(self.indices))
        values = self._reader.column(name, self.indices)
        return values.tolist() if values.dtype == object else torch.from_numpy(values)

    def _error(self, row: int, column: int) -> LoaderError:
        """Kernels only mark a failure. Doing the work again in Python finds the words for it."""
        reader, name, index = self._reader, self._stored[column], int(self.indices[row])
        value = self._table[row, column]
        if value["status"] == run.FUNCTION_FAILED:
            error = self._plans[name].errors[int(value["draw"])]
            if not isinstance(error, LoaderError):  # Such as Ctrl-C.
                raise error
            raise reader.error(index, error) from error.__cause__
        if value["status"] == run.WRONG_SIZE:
            height, width = reader.image_size(name, index)
            return reader.error(
                index,
                f"it is {width} x {height}, and does not come out at the batch's "
                f"{value['width']} x {value['height']}. End with a transform that fixes the size, "
                "such as RandomResizedCrop(224), or Resize(256) and CenterCrop(224)",
            )
        if value["status"] == run.TOO_LARGE:
            return _too_large(reader, index)
        reader.value(name, index)
        action = "read" if value["status"] == UNREADABLE else "decoded"
        return reader.error(index, f"it could not be {action}, though a second try worked")


def _too_large(reader: Reader, index: int) -> LoaderError:
    return reader.error(index, f"the transforms make it larger than {MAX_PIXELS:,} pixels")


def _image_output(
    reader: Reader,
    name: str,
    indices: np.ndarray,
    column: np.ndarray,
    plan: Plan,
    memory: Memory,
    stages_jpegs: bool,
) -> Callable[[], torch.Tensor | HostImages]:
    size = (1, 1) if plan.fixes_size else reader.common_image_size(name)
    height, width = plan.output_size(*(size or reader.image_size(name, int(indices[0]))))
    if height * width > MAX_PIXELS:
        raise _too_large(reader, int(indices[0]))
    image_bytes = height * width * plan.channels * plan.dtype.itemsize
    flat = memory.empty(len(indices) * image_bytes).view(plan.dtype)
    column["output"] = flat.data_ptr() + np.arange(len(indices)) * image_bytes
    column["plan"] = plan.address
    column["height"], column["width"] = height, width
    if isinstance(memory, PinnedRing):
        pixels, staged = flat.view(-1, height, width, plan.channels), None
        jpegs = Scratch(len(indices) * stages_jpegs)
        if stages_jpegs:
            staged = np.zeros(len(indices), STAGED)
            staged["scratch"], staged["buffer"] = jpegs.address, np.arange(len(indices))
            column["staged"] = address_of(staged) + staged["buffer"] * STAGED.itemsize
        images = HostImages(
            plan, memory, pixels, staged, jpegs, lambda row: reader.value(name, int(indices[row]))
        )
        return lambda: images
    if plan.channels_last:
        return lambda: flat.view(-1, height, width, plan.channels).permute(0, 3, 1, 2)
    return lambda: flat.view(-1, plan.channels, height, width)


def _bytes_output(
    reader: Reader, name: str, indices: np.ndarray, column: np.ndarray
) -> Callable[[], Any]:
    ends = np.cumsum(column["length"])
    starts, stored = ends - column["length"], np.empty(ends[-1], np.uint8)
    column["output"] = address_of(stored) + starts
    field = reader.fields[name]

    def output() -> Any:
        places = zip(indices.tolist(), starts.tolist(), ends.tolist(), strict=True)
        values = [reader.decode(name, i, stored[start:end].tobytes()) for i, start, end in places]
        if not isinstance(field, fields.Array):
            return values
        return (
            torch.from_numpy(np.stack(values))
            if field.is_fixed
            else [*map(torch.from_numpy, values)]
        )

    return output
