"""Taking the samples, the transform and the settings from the user's DataLoader."""

import contextlib
from typing import Any, NamedTuple

from torch.utils import data

import loaders
from loaders import LoaderError
from loaders.sources import Source, open_source
from workbench.measuring.dataloaders import files, samples, transform
from workbench.measuring.dataloaders.copying import (
    changed_copy,
    dataloader_in,
    is_indexed,
    with_inner_loader,
)
from workbench.measuring.dataloaders.differences import differences_from_loader
from workbench.measuring.dataloaders.items import NotFoundError, Probe, probe_items
from workbench.measuring.dataloaders.roles import is_library_transform
from workbench.measuring.dataloaders.samples import Samples
from workbench.measuring.profiler.recorder import count_samples
from workbench.results.present import Form, PresentLoader

_USUAL_SAMPLERS = (data.RandomSampler, data.SequentialSampler)
_USUAL_COLLATES = (data.default_collate, data.default_convert)
_PLACEHOLDER = "your_transforms"


class FoundTransform(NamedTuple):
    """A dataset's transform, as it holds it."""

    function: Any
    code: str
    form: Form
    module: str | None = None

    @property
    def needs_compose(self) -> bool:
        """A Loader gives a plain function an array, but a PIL image inside a Compose."""
        return self.form == "pil" and not is_library_transform(self.function)

    def for_loader(self) -> Any:
        """Gives it as a Loader takes it."""
        if not self.needs_compose:
            return self.function
        from torchvision.transforms import v2

        return v2.Compose([self.function])


class Examined(NamedTuple):
    """The user's DataLoader, and all that a sweep takes from it."""

    loader: Any
    source: Source
    transforms: Any
    """Those to tune with: the ones that were given, or else the one that was found."""
    found_transform: FoundTransform | None
    batch_size: int
    present: PresentLoader


def is_dataloader(value: Any) -> bool:
    return isinstance(value, data.DataLoader) or dataloader_in(value) is not None


def _inner(loader: Any) -> Any:
    inner = dataloader_in(loader)
    return loader if inner is None else inner


def examine(loader: Any, transforms: Any = None) -> Examined:
    """Finds a DataLoader's parts, or raises an error that asks for the one that is missing."""
    inner = _inner(loader)
    with transform.keeping_random_state():
        probes = _probes(inner.dataset)
        try:
            found_samples = _samples(inner.dataset, probes)
        except NotFoundError as reason:
            raise LoaderError(_asking_for_samples(reason, inner.dataset, probes)) from None
        source = open_source(found_samples.data)
        findings = [f"Samples: {found_samples.finding}"]
        found = None
        if transforms is None:
            try:
                if type(loader).__name__ == "PrefetchLoader":
                    raise NotFoundError("timm's prefetcher normalises the batches itself")
                found = find_transform(inner.dataset, probes)
            except NotFoundError as reason:
                raise LoaderError(
                    f"Your DataLoader has {found_samples.finding} But its transforms were not "
                    f"found, since {reason}. Give what it does to an image, as in "
                    "wb.sweep(loader, transforms=[T.RandomResizedCrop(224), T.Normalize(mean, "
                    "std)]), with T from loaders.transforms. A Compose or a function will do too."
                ) from None
            transforms = found.for_loader()
            findings.append(
                f"Transforms: {_finding_of(found, is_watched=found.code != _PLACEHOLDER)}"
            )
        differences = [*found_samples.differences]
        if probes:
            differences += differences_from_loader(
                probes, source, transforms, is_found=found is not None
            )
        batch_size = inner.batch_size if inner is loader else None
        batch_size = batch_size or count_samples(first_batch(loader))
    present = describe_dataloader(loader)
    present.is_source = True
    present.findings = findings + present.findings
    present.differences = differences + present.differences
    if found:
        present.transform_code, present.transform_form = found.code, found.form
        present.needs_compose = found.needs_compose
        present.transform_module = found.module
    return Examined(loader, source, transforms, found, batch_size, present)


def first_batch(loader: Any) -> Any:
    """Takes one batch from any loader. A DataLoader's workers are not started for it."""
    if (inner := dataloader_in(loader)) is not None:
        loader = with_inner_loader(loader, changed_copy(inner, num_workers=0))
    for batch in loader:
        return batch
    raise LoaderError("The loader gives no batch.")


def samples_of(loader: Any) -> Any:
    """Gives the samples behind a DataLoader, before its transform, in the order of its dataset.

    If each is an image file, they are a `loaders.Dataset`, which a Loader can read as it is.
    Otherwise they are a Python dataset, for `loaders.write`.
    """
    if not is_dataloader(loader):
        raise LoaderError(f"samples_of takes a torch DataLoader, not {loader!r:.60}.")
    dataset = _inner(loader).dataset
    with transform.keeping_random_state():
        probes = _probes(dataset)
        try:
            return _samples(dataset, probes).data
        except NotFoundError as reason:
            raise LoaderError(_asking_for_samples(reason, dataset, probes)) from None


def _probes(dataset: Any, **options: Any) -> list[Probe]:
    """Fetches a few items of a dataset. An iterable one gives none."""
    if isinstance(dataset, data.IterableDataset):
        return []
    if not (hasattr(dataset, "__len__") and len(dataset)):
        raise LoaderError("The DataLoader's dataset is empty, or has no len().")
    return probe_items(dataset, **options)


def _samples(dataset: Any, probes: list[Probe]) -> Samples:
    if files.is_hugging_face(dataset):
        return samples.samples_of_hugging_face(dataset, probes)
    if probes:
        return samples.samples_of_indexed(dataset, probes)
    if shards := files.shards_of(dataset):
        opened = loaders.Dataset(shards)
        caution = (
            "A Loader takes every sample of the shards, with its label as it is stored. It has "
            "none of your pipeline's other stages."
        )
        return Samples(opened, f"{len(opened):,} samples in {len(shards):,} shards.", (caution,))
    raise NotFoundError("its dataset is an iterable whose files are not known")


def _asking_for_samples(reason: NotFoundError, dataset: Any, probes: list[Probe]) -> str:
    code = "[...]"
    with contextlib.suppress(NotFoundError):
        code = find_transform(dataset, probes).code
    return (
        f"The samples of your DataLoader were not found, since {reason}. Give them as a folder, a "
        "loaders.Table or a dataset without its transform, and the DataLoader as the baseline: "
        f"wb.sweep(data, baseline=loader, transforms={code})."
    )


def find_transform(dataset: Any, probes: list[Probe] | None = None) -> FoundTransform:
    """Finds the one transform that a dataset applies to its images, or raises NotFoundError."""
    probes = _probes(dataset, count=1) if probes is None else probes
    if probes and not files.is_hugging_face(dataset):
        call = samples.only_transform(probes)
        function = call.slot.value
        if call.form in ("tensor", "albumentations") and not is_library_transform(function):
            raise NotFoundError(f"{call.slot.code} takes neither a PIL image nor a plain array")
        if call.has_more_inputs:
            raise NotFoundError(f"{call.slot.code} is given more than the image")
        return FoundTransform(function, call.slot.code, call.form, call.slot.module)
    holder = dataset.format if files.is_hugging_face(dataset) else getattr(dataset, "pipeline", [])
    held = transform.library_transforms_in(holder)
    if len(held) != 1:
        raise NotFoundError(f"its dataset refers to {len(held)} transforms of known libraries")
    is_albumentations = type(held[0]).__module__.startswith("albumentations")
    return FoundTransform(held[0], _PLACEHOLDER, "albumentations" if is_albumentations else "pil")


def _finding_of(found: FoundTransform, is_watched: bool) -> str:
    steps = getattr(found.function, "transforms", None) or [found.function]
    names = ", ".join(getattr(step, "__name__", type(step).__name__) for step in steps)
    if is_watched:
        return f"{found.code} ({names})."
    return f"{names}. Anything else that the dataset does to an image is not included."


def describe_dataloader(outer: Any) -> PresentLoader:
    """Notes the settings of a DataLoader, which may be wrapped."""
    loader = _inner(outer)
    own: list[Any] = []
    if is_indexed(loader) and loader.batch_size is None:
        own.append("batch_sampler")
    elif is_indexed(loader) and not _takes_each_once(loader):
        own.append("sampler")
    if loader.collate_fn not in _USUAL_COLLATES:
        own.append("collate_fn")
    if loader.worker_init_fn:
        own.append("worker_init_fn")
    differences = []
    if "collate_fn" in own:
        differences.append("Your collate_fn is neither timed with a Loader, nor given to it.")
    batches = f"batches of {loader.batch_size}" if loader.batch_size else "its own batches"
    return PresentLoader(
        batch_size=loader.batch_size,
        epoch_samples=_epoch_samples(loader) or None,
        num_workers=loader.num_workers,
        prefetch_factor=loader.prefetch_factor,
        persistent_workers=loader.persistent_workers,
        is_shuffled=not isinstance(loader.sampler, data.SequentialSampler),
        drop_last=loader.drop_last,
        pin_memory=loader.pin_memory,
        own_arguments=own,
        is_iterable=isinstance(loader.dataset, data.IterableDataset),
        is_wrapped=type(outer) is not data.DataLoader,
        findings=[f"Settings: {batches}, num_workers={loader.num_workers}."],
        differences=differences,
    )


def _takes_each_once(loader: Any) -> bool:
    sampler = loader.sampler
    is_plain = type(sampler) in _USUAL_SAMPLERS and not getattr(sampler, "replacement", False)
    return is_plain and len(sampler) == len(loader.dataset)


def _epoch_samples(loader: Any) -> int | None:
    with contextlib.suppress(TypeError):  # A sampler need not have a length.
        if is_indexed(loader) and loader.batch_size:
            return len(loader.sampler)
    return None
