"""Compiling a Loader's transforms: into one program, or into one for each of its buckets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loaders import fields
from loaders.errors import LoaderError
from loaders.loading.adapters.front_end import FrontEnd
from loaders.records.base import Reader
from loaders.settings import LoadSettings
from loaders.transforms import RandomResizedCrop
from loaders.transforms.compiler.explaining import explain_program
from loaders.transforms.compiler.plan import OutputLayout, Size
from loaders.transforms.compiler.program import Program, images_in_use
from loaders.transforms.function import Function

_BUCKET_LABEL = "the bucket's crop and resize"
_TOO_LARGE_A_SHARE = (4.0, 4.0)
"""No crop of this share of the area fits, which leaves the largest one in the centre."""


def compile_programs(
    settings: LoadSettings, reader: Reader, names: Sequence[str], front_end: FrontEnd | None
) -> tuple[Program, ...]:
    """Gives a program for each bucket, or else a single one."""
    layout = OutputLayout(
        channels_last=settings.channels_last and not settings.collate_fn,
        for_device=not (settings.device.startswith("cpu") or settings.takes_samples_apart),
        host_fields=front_end.host_fields if front_end else frozenset(),
    )
    if settings.takes_samples_apart and settings.decode == "gpu":
        raise LoaderError("collate_fn and ragged need images on the host, so use decode='cpu'.")
    plain = Program(settings.transforms, reader, names, layout)
    if settings.ragged and plain.mixes_samples:
        raise LoaderError("With ragged=True the images are a list, so they cannot be mixed.")
    if not settings.buckets:
        return (plain,)
    chains: Any = settings.transforms if isinstance(settings.transforms, Mapping) else plain.chains
    return tuple(_for_bucket(size, chains, reader, names, layout) for size in settings.buckets)


def _for_bucket(
    size: Size,
    chains: Mapping[str, Sequence[Any]],
    reader: Reader,
    names: Sequence[str],
    layout: OutputLayout,
) -> Program:
    """Compiles chains that start by cropping each image to the bucket's shape and resizing it."""
    height, width = size
    fit = RandomResizedCrop(size, _TOO_LARGE_A_SHARE, ratio=(width / height, width / height))
    fitted = {name: (fit, *chains.get(name, ())) for name in images_in_use(reader, names)}
    program = Program({**chains, **fitted}, reader, names, layout)
    program.chains = {name: chains[name] for name in program.chains if name in chains}  # As given.
    for name, plans in program.plans.items():
        for plan in plans:
            if (
                isinstance(plan.field, fields.AnyImage)
                and plan.output_shape(*size).shape[-2:] != size
            ):
                raise LoaderError(
                    f"The bucket {size} sets the size of {name!r}, and then its transforms change "
                    "that. Take their resizes and crops out."
                )
    return program


def explain(program: Program, settings: LoadSettings) -> Iterator[str]:
    """Yields the lines of `Loader.explain`."""
    for line in explain_program(program):
        is_first_pass = settings.buckets and line.startswith(("  fused with decoding", "  follows"))
        yield line.replace("RandomResizedCrop", _BUCKET_LABEL, 1) if is_first_pass else line
    for name, chain in program.field_functions.items():
        yield f"{name}, after decoding:"
        for function in chain.functions:
            yield f"  in Python, with the GIL: {function.label}"
    if settings.collate_fn:
        yield f"the whole batch, in Python: {Function.of(settings.collate_fn).label}"
