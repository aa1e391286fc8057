"""The samples behind a torch dataset, as they are before its transform."""

import contextlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from loaders import Dataset, LoaderError, fields
from loaders.introspection import source_of
from loaders.sources import FileReader, Source
from workbench.measuring.data.survey import upright_image
from workbench.measuring.dataloaders import files
from workbench.measuring.dataloaders.items import (
    Key,
    NotFoundError,
    Probe,
    check_labels_repeat,
    label_in,
    label_key,
    naming_the_item,
)
from workbench.measuring.dataloaders.labels import find_labels
from workbench.measuring.dataloaders.transform import Call, fetch_watching, pixels_of, slots_of

_MAX_MEAN_DIFFERENCE = 2.0
"""Two decoders of one file differ by less than this many levels, on average."""


class Samples(NamedTuple):
    """Data for `loaders.write`, in the order of the dataset, and what the user should know."""

    data: Any
    finding: str
    differences: tuple[str, ...] = ()


def only_transform(probes: list[Probe]) -> Call:
    """Gives a call of the one transform that every item goes through."""
    calls = [call for probe in probes for call in probe.calls]
    if not calls:
        raise NotFoundError("its dataset gives the image to no transform that it holds")
    is_one = len({id(call.slot.value) for call in calls}) == 1
    if not is_one or any(len(probe.calls) != 1 for probe in probes):
        names = ", ".join(dict.fromkeys(call.slot.code for call in calls))
        raise NotFoundError(f"its items do not each go once through one transform, but {names}")
    if calls[0].pixels.dtype != np.uint8:
        raise NotFoundError(f"its dataset makes floats before it calls {calls[0].slot.code}")
    return calls[0]


def samples_of_hugging_face(dataset: Any, probes: list[Probe]) -> Samples:
    """Takes the rows of a Hugging Face dataset, if its transform leaves their labels alone."""
    opened = Dataset(dataset)
    key = label_key(probes)
    stored = source_of(opened).labels() if "label" in opened.fields else None
    for probe in probes if key is not None else ():
        assert key is not None
        if stored is None or not np.array_equal(stored[probe.sample], label_in(probe.item, key)):
            raise NotFoundError("its items' labels are not those of its column of labels")
    return Samples(opened, f"{len(opened):,} rows of a Hugging Face dataset.")


def samples_of_indexed(dataset: Any, probes: list[Probe]) -> Samples:
    """Finds a dataset's files and labels or, failing that, what it gives to its transform."""
    key = label_key(probes)
    if key is not None:
        check_labels_repeat(dataset, probes, key)
    try:
        return _files_and_labels(dataset, probes, key)
    except NotFoundError as reason:
        try:
            only_transform(probes)
        except NotFoundError:
            raise reason from None
        return Samples(
            Untransformed(dataset, key),
            f"{len(dataset):,} images as the transform gets them. A Loader cannot read them "
            f"unless they are converted, since {reason}.",
        )


def _files_and_labels(dataset: Any, probes: list[Probe], key: Key | None) -> Samples:
    indices = [probe.sample for probe in probes]
    probed = files.items_of(dataset, indices) if files.opens_one_file(dataset, indices[0]) else None
    if probed is None:
        raise NotFoundError("its items are not made of one image file each")
    items = files.items_of(dataset, range(len(dataset)))
    if items is None:
        raise NotFoundError("some of its items open no image file")
    if [item.path for item in probed] != [items[index].path for index in indices]:
        raise NotFoundError("an item opens another file each time that it is fetched")
    reader = files.reader_of([item.path for item in items])
    differences = _match_pixels(reader, probes)
    finding = f"{len(reader):,} image files in {reader.path}"
    compared = ""
    if probes[0].calls and len(probes) < len(reader):
        compared = f" The pixels of {len(probes)} were compared with what the transform gets."
    if key is None:
        return Samples(Dataset(reader), f"{finding}, with no labels.{compared}", differences)

    def label_of(index: int) -> np.ndarray:
        with naming_the_item(dataset, index):
            return label_in(dataset[index], key)

    labels = find_labels(items, label_of)
    reader.add("label", *_as_field(labels.values))
    finding += f". The label is item[{key!r}], taken from {labels.origin}.{compared}"
    return Samples(_same_folder(reader) or Dataset(reader), finding, differences)


def _as_field(labels: np.ndarray) -> tuple[fields.Field, np.ndarray]:
    if labels.dtype == object:
        return fields.Text(), labels
    if labels.ndim == 1 and labels.dtype.kind in "iu":
        return fields.Int(), labels.astype(np.int64)
    if labels.ndim == 1 and labels.dtype == np.float64:
        return fields.Float(), labels
    return fields.Array(str(labels.dtype), labels.shape[1:]), labels


def _match_pixels(reader: FileReader, probes: list[Probe]) -> tuple[str, ...]:
    """Makes the reader decode as the dataset does, and says in what it still differs."""
    seen = [(p.sample, p.calls[0].pixels) for p in probes if p.calls and is_readable(reader, p)]
    if not seen or seen[0][1].dtype != np.uint8:
        return ()
    channels = seen[0][1].shape[2]
    for is_upright in (True, False) if channels in (1, 3, 4) else ():
        reader.fields = {"image": fields.Image(channels, upright=is_upright)}
        pairs = [(pixels_of(upright_image(reader, index)), given) for index, given in seen]
        if all(_is_close(ours, theirs) for ours, theirs in pairs):
            return ()
        if all(_is_close(ours[..., ::-1], theirs) for ours, theirs in pairs):
            return ("Your transform gets OpenCV's order of channels, BGR. A Loader gives it RGB.",)
    raise NotFoundError("it changes each image before its transform gets it")


def is_readable(source: Source, probe: Probe) -> bool:
    """Whether a probe's own image can be read. If not, the dataset has given another instead."""
    try:
        upright_image(source, probe.sample)
    except LoaderError:
        return False
    return True


def _is_close(left: np.ndarray, right: np.ndarray) -> bool:
    if left.shape != right.shape:
        return False
    return bool(np.abs(left.astype(np.int16) - right).mean() < _MAX_MEAN_DIFFERENCE)


def _same_folder(reader: FileReader) -> Dataset | None:
    """Opens the files' folder, if that gives just these samples. A path is simpler to use."""
    if reader.fields["label"] != fields.Int():
        return None
    if reader.name(0).count("/") != 1 or reader.name(0) > reader.name(len(reader) - 1):
        return None  # Listing a folder that cannot match might take minutes.
    options: dict[str, Any] = {} if reader.fields["image"] == fields.Image() else {"upright": False}
    with contextlib.suppress(LoaderError), warnings.catch_warnings(action="ignore"):
        folder = Dataset(reader.path, **options)
        listed = source_of(folder)
        is_same = (
            len(listed) == len(reader)
            and listed.fields == reader.fields
            and np.array_equal(listed.labels(), reader.labels())
            and all(listed.name(n) == reader.name(n) for n in range(len(reader)))
        )
        return folder if is_same else None
    return None


class Untransformed:
    """A torch dataset's items as its transform gets them: an image, and the label if it has one."""

    def __init__(self, dataset: Any, label_key: Key | None) -> None:
        self._dataset = dataset
        self._label_key = label_key
        self._slots = slots_of(dataset)
        self.classes = getattr(dataset, "classes", None)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        item, calls = fetch_watching(self._dataset, index, self._slots)
        if len(calls) != 1:
            raise LoaderError(f"It went through a transform {len(calls)} times, not once.")
        if self._label_key is None:
            return (calls[0].pixels,)
        label = label_in(item, self._label_key)
        return calls[0].pixels, label.item() if label.shape == () else label
