"""What a study keeps of the DataLoader that the user has now."""

from typing import Literal

from workbench.results.base import Count, Result, Text

Form = Literal["pil", "array", "tensor", "albumentations"]
"""How a transform is given its image. albumentations takes an array by the keyword `image`."""


class PresentLoader(Result):
    """The user's DataLoader, as far as the advice needs it to write code that replaces it."""

    batch_size: Count | None
    """None if a batch sampler, or the dataset itself, makes the batches."""
    epoch_samples: Count | None
    """None if the loader does not know its length."""
    num_workers: int
    prefetch_factor: int | None
    persistent_workers: bool
    is_shuffled: bool
    drop_last: bool
    pin_memory: bool
    own_arguments: list[Literal["sampler", "batch_sampler", "collate_fn", "worker_init_fn"]] = []
    """The arguments for which the user gave an object of their own."""
    is_iterable: bool = False
    is_wrapped: bool = False
    """Whether it is inside another loader, such as a WebLoader, or is of a subclass."""
    is_source: bool = False
    """Whether the study's samples were taken from it."""
    transform_code: Text | None = None
    """An expression for the transform that was found in it, in which `loader` is the DataLoader."""
    transform_module: Text | None = None
    """The module in which that is a global variable, if it is one."""
    transform_form: Form | None = None
    needs_compose: bool = False
    """Whether that is a plain function of a PIL image, which a Loader takes inside a Compose."""
    findings: list[Text] = []
    """Sentences on what was taken from it."""
    differences: list[Text] = []
    """Sentences on how the batches of a `loaders.Loader` will differ from its own."""
