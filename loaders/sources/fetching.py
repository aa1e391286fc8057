"""An alias of loaders.sources.objects.fetching."""

from loaders.sources.objects.fetching import is_thread_safe

__all__ = ["is_thread_safe"]
