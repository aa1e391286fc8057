"""Choosing how a Loader samples, from its keywords."""

from collections.abc import Sequence
from typing import Any

from loaders.errors import LoaderError
from loaders.loading.order.batch_sampler import BatchSampling
from loaders.loading.order.buckets import BucketSampling
from loaders.loading.order.quasi_random import BlockSizes
from loaders.loading.order.ranks import Share
from loaders.loading.order.sampling import Sampling
from loaders.records.base import Reader
from loaders.settings import LoadSettings
from loaders.transforms.compiler.program import images_in_use

DECIDED_BY_A_BATCH_SAMPLER = ("batch_size", "order", "drop_last", "buckets")


def choose_sampling(
    reader: Reader,
    settings: LoadSettings,
    field_names: Sequence[str],
    *,
    indices: Any,
    weights: Any,
    sampler: Any,
    batch_sampler: Any,
) -> Sampling:
    """Makes the Sampling that these keywords ask for, or refuses those that do not go together."""
    if batch_sampler is not None:
        others = {"indices": indices, "weights": weights, "sampler": sampler}
        given = [name for name, value in others.items() if value is not None]
        for name in DECIDED_BY_A_BATCH_SAMPLER:
            if getattr(settings, name) != getattr(LoadSettings, name):
                given.append("order or shuffle" if name == "order" else name)
        if given:
            raise LoaderError(f"A batch_sampler decides the batches, so it takes no {given[0]}.")
        return BatchSampling(len(reader), batch_sampler)

    is_quasi_random = settings.order == "quasi_random"
    if settings.buckets:
        if is_quasi_random or weights is not None or sampler is not None:
            raise LoaderError(
                "buckets take the sequential or the random order, and no weights or sampler. For a "
                "sample to come more often, repeat it in indices."
            )
        images = images_in_use(reader, field_names)
        if not images:
            raise LoaderError(f"buckets need an image, and the fields are {list(field_names)}.")
        return BucketSampling(reader, images[0], settings, indices)

    return Sampling(
        samples=len(reader),
        order=settings.order,
        seed=settings.seed,
        indices=indices,
        weights=weights,
        sampler=sampler,
        block_sizes=(
            BlockSizes.for_quasi_random(reader, settings.shuffle_bytes) if is_quasi_random else None
        ),
    )


def check_has_a_batch(
    sampling: Sampling, settings: LoadSettings, share: Share, reader: Reader
) -> None:
    """Refuses settings with which an epoch would be empty."""
    if not sampling.has_a_batch(settings, share):
        ranks = f" on each of {share.world} ranks" if share.world > 1 else ""
        buckets = " in its buckets" if settings.buckets else ""
        raise LoaderError(
            f"{reader.path} has {len(sampling)} samples in use{buckets}, so with batch_size="
            f"{settings.batch_size}{ranks} and drop_last={settings.drop_last} there would be no "
            "batch."
        )
