"""What a survey found, as bars that each know their images."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.measuring.data.galleries import Selection
from workbench.results.study import Survey
from workbench.results.units import bytes_text, count_text

_BINS = 16
_MAX_NAMED_BARS = 8
_MAX_CLASS_BARS = 24


class Bar(NamedTuple):
    name: str
    height: float
    selection: Selection
    text: str
    """Its height in words."""


class Histogram(NamedTuple):
    """Bars side by side over an axis with two `ends`, or else named bars, one below the other."""

    title: str
    bars: list[Bar]
    ends: tuple[str, str] | None = None


def histograms(survey: Survey) -> list[Histogram]:
    """Gives the sampled images' sizes and formats, and the sizes of the classes."""
    readable = [index for index in survey.indices if index not in survey.problems]
    sides = dict(zip(readable, map(min, survey.sizes), strict=False))
    found = [_binned("Shorter side", sides, lambda side: f"{side:,.0f} px")]
    if survey.source_bytes:
        sizes = dict(zip(survey.indices, survey.source_bytes, strict=True))
        found.append(_binned("File size", {index: sizes[index] for index in readable}, bytes_text))
    formats = [
        Bar(name, count, Selection("format", (name,)), _sampled(count))
        for name, count in survey.formats.items()
    ]
    found.append(Histogram("Format", formats))
    if survey.class_counts:
        found.append(_classes(survey.class_counts))
    return found


def _sampled(count: int) -> str:
    return f"{count:,} of the sample"


def _binned(title: str, values: dict[int, int], text: Callable[[float], str]) -> Histogram:
    """Counts images by a value of theirs, in bins that grow in proportion, as sizes vary a lot."""
    low, high = min(values.values()), max(values.values())
    bins = _BINS if high > low else 1
    edges = np.geomspace(max(low, 1), max(high, 1), bins + 1)
    numbers = np.digitize(list(values.values()), edges[1:-1])
    indices = np.array(list(values))
    bars = []
    for number in range(bins):
        members = tuple(indices[numbers == number].tolist())
        name = " to ".join(dict.fromkeys(map(text, edges[number : number + 2])))
        bars.append(Bar(name, len(members), Selection("indices", members), _sampled(len(members))))
    return Histogram(title, bars, (text(low), text(high)) if bins > 1 else None)


def _classes(counts: dict[str, int]) -> Histogram:
    """Gives each class a bar, largest first. Of many classes, several share one."""
    names, sizes = list(counts), list(counts.values())
    labels = sorted(range(len(names)), key=lambda label: -sizes[label])
    per_bar = math.ceil(len(labels) / _MAX_CLASS_BARS)
    bars = []
    for start in range(0, len(labels), per_bar):
        group = tuple(labels[start : start + per_bar])
        mean = sum(sizes[label] for label in group) / len(group)
        name, text = names[group[0]], count_text(round(mean), "image")
        if len(group) > 1:
            name, text = f"{name} and {len(group) - 1:,} more", f"{text} each, on average"
        bars.append(Bar(name, mean, Selection("labels", group), text))
    has_names = len(labels) <= _MAX_NAMED_BARS
    ends = None if has_names else (count_text(max(sizes), "image"), f"{min(sizes):,}")
    return Histogram("Images per class", bars, ends)
