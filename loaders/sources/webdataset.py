"""WebDataset's rule, by which the members of a tar that share a stem are one sample."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from loaders.errors import LoaderError, format_names
from loaders.sources import pairing
from loaders.sources.listing import is_hidden, is_image
from loaders.sources.options import SourceOptions
from loaders.sources.shards import ScannedSample


class Member(NamedTuple):
    """A file in a tar."""

    name: str
    offset: int = 0
    length: int = 0
    content: bytes | None = None
    """It is kept only if it may be wanted as a label or another value."""
    problem: str | None = None
    inner_tar: str = ""
    """The name of the tar that holds it, if that is itself a member."""

    def split(self) -> tuple[str, str]:
        """Gives its stem and its key, which begins after the first dot of its own name."""
        folder, slash, base = self.name.rpartition("/")
        stem, _, key = base.partition(".")
        return folder + slash + stem, key.lower()


class Sample(NamedTuple):
    stem: str
    members: dict[str, Member]
    """By key."""


def group_neighbours(members: list[Member]) -> tuple[list[Sample], int]:
    """Groups neighbours of one stem, as WebDataset does. Also counts the hidden members."""
    samples: list[Sample] = []
    hidden = 0
    for member in members:
        stem, key = member.split()
        is_metadata = not key or re.match("__.*__(/|$)", member.name)
        if is_metadata or any(map(is_hidden, member.name.split("/"))):
            hidden += 1
            continue
        if not samples or stem != samples[-1].stem or key in samples[-1].members:
            samples.append(Sample(stem, {}))
        samples[-1].members[key] = member
    return samples, hidden


def regroup(samples: list[Sample], given_keys: Collection[str]) -> list[Sample]:
    """Mends what tar does to a folder: names with dots in them, and members that lie apart."""
    samples = _join_parts(samples)
    image_keys = Counter(key for sample in samples for key in sample.members if is_image(key))
    has_plain_keys = all(any("." not in key for key in sample.members) for sample in samples)
    # x.seg.png is a key if every sample has it, beside members without a dot.
    real_keys = {
        key for key, count in image_keys.items() if has_plain_keys and count == len(samples)
    }
    real_keys |= set(given_keys)
    return [part for sample in samples for part in _split_dotted_names(sample, real_keys)]


def _join_parts(samples: list[Sample]) -> list[Sample]:
    """Joins the groups of one stem, unless a key recurs: they are then samples of one name."""
    keys_by_stem: dict[str, list[str]] = {}
    for sample in samples:
        keys_by_stem.setdefault(sample.stem, []).extend(sample.members)
    if len(keys_by_stem) == len(samples):
        return samples
    joined: dict[object, Sample] = {}
    recurring = {stem for stem, keys in keys_by_stem.items() if len(set(keys)) < len(keys)}
    for number, (stem, members) in enumerate(samples):
        place = number if stem in recurring else stem
        joined.setdefault(place, Sample(stem, {})).members.update(members)
    return list(joined.values())


def _split_dotted_names(sample: Sample, real_keys: set[str]) -> list[Sample]:
    """Makes a sample of each 03.11.png that has a 03.11.cls or the like."""
    by_prefix: dict[str, dict[str, Member]] = {}
    for key, member in sample.members.items():
        prefix, _, ending = key.rpartition(".")
        by_prefix.setdefault(prefix, {})[ending] = member
    parts = []
    rest = dict(sample.members)
    for prefix, members in by_prefix.items():
        keys = {f"{prefix}.{ending}" for ending in members}
        is_name = prefix and len(keys) > 1 and keys.isdisjoint(real_keys)
        if is_name and any(map(is_image, keys)):
            parts.append(Sample(f"{sample.stem}.{prefix}", members))
            rest = {key: member for key, member in rest.items() if key not in keys}
    return [Sample(sample.stem, rest), *parts] if rest else parts


def describe_sample(sample: Sample, options: SourceOptions) -> ScannedSample:
    """Finds a sample's image, and reads the values that the options ask for."""
    members = sample.members
    image = _image_member(sample, options)
    if image is None:
        return ScannedSample(sample.stem, problem="it has no image")
    label_key = options.label_key()
    if not label_key and options.label is not False:
        label_key = next((key for key in pairing.LABEL_KEYS if key in members), None)
    values: dict[str | None, Any] = {}
    other_images = {}
    for key in filter(None, (options.name, label_key, options.mask, *(options.extra or ()))):
        member = members.get(pairing.file_key(key))
        if member and pairing.is_image_key(key):
            other_images[key] = (member.offset, member.length)
        elif member:
            try:
                if member.content is None:
                    raise ValueError("it is too large to be a label")
                values[key] = pairing.parse_value(member.content, key)
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                return ScannedSample(image.name, problem=pairing.unreadable(key, error))
    return ScannedSample(
        name=str(values.get(options.name, image.name)),
        offset=image.offset,
        length=image.length,
        label=values.get(label_key),
        extra=tuple(values.get(key) for key in options.extra or ()),
        problem=image.problem,
        other_images=other_images,
    )


def _image_member(sample: Sample, options: SourceOptions) -> Member | None:
    if options.image:
        return sample.members.get(options.image)
    taken = options.given_keys()
    keys = [key for key in sample.members if pairing.is_image_key(key) and key not in taken]
    keys = [key for key in keys if "." not in key] or keys  # x.jpg wins over x.mask.png.
    keys = [key for key in keys if not pairing.is_mask_key(key)] or keys
    if len(keys) > 1:
        raise LoaderError(
            f"the sample {sample.stem} has the images {format_names(keys)}. Name one as the option "
            f"image, and any other as extra or mask, as in image={keys[0]!r}, extra={keys[1]!r}."
        )
    return sample.members[keys[0]] if keys else None
