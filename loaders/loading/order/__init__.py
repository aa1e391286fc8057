"""Which samples make up each batch of an epoch, on each rank."""

from loaders.loading.order.sampling import Sampling

__all__ = ["Sampling"]  # Pickles of the first release look for it here.
