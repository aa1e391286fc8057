"""Saying why a sample failed. Kernels only leave a status, so the words are found here."""

from loaders.errors import LoaderError
from loaders.imaging.formats import MAX_PIXELS
from loaders.loading.engine.thread_loops import UNREADABLE
from loaders.loading.epoch_plan import Column
from loaders.native import Struct
from loaders.records.base import Reader
from loaders.transforms.kernels import results

TOO_MANY_PIXELS = f"the transforms make it larger than {MAX_PIXELS:,} pixels"


def explain_failure(reader: Reader, column: Column, index: int, value: Struct) -> BaseException:
    """Gives the error for a VALUE whose status is not DONE."""
    status = value["status"]
    if column.plan and status == results.FUNCTION_FAILED:
        raised = column.plan.errors.pop(int(value["draw_number"]), None)
        if raised is None:  # Another iterator met the same sample, and took the error.
            return reader.error(index, "a Python transform raised an error")
        if not isinstance(raised, LoaderError):  # Such as Ctrl-C.
            return raised
        error = reader.error(index, raised)
        error.__cause__ = raised.__cause__
        return error
    if status == results.TOO_LARGE:
        return reader.error(index, TOO_MANY_PIXELS)
    if status == results.TOO_SMALL:
        return reader.error(
            index,
            f"it is {_image_size(reader, column.field, index)}, and is smaller than a crop of it. "
            "Resize it first, or set pad_if_needed",
        )
    if status == results.WRONG_SIZE:
        return reader.error(
            index,
            f"it is {_image_size(reader, column.field, index)}, and does not come out at the "
            f"batch's {value['width']} x {value['height']}. End with a transform that fixes the "
            "size, such as RandomResizedCrop(224), or Resize(256) and CenterCrop(224). To keep "
            "their shapes, pass ragged=True, or buckets with transforms that keep the size",
        )
    reader.value(column.field, index)  # Reading and decoding it in Python raises the real cause.
    action = "read" if status == UNREADABLE else "decoded"
    return reader.error(index, f"it could not be {action}, though a second try worked")


def _image_size(reader: Reader, field: str, index: int) -> str:
    """The size of an image, or of the image that an annotation belongs to, as width x height."""
    height, width = reader.image_size(getattr(reader.fields[field], "of", field), index)
    return f"{width} x {height}"
