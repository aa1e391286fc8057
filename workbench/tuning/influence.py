"""How much each setting of a study changes the speed, with the others held equal."""

import itertools
import statistics
from collections import defaultdict
from typing import Any, NamedTuple

from loaders.settings import CAPS, KNOBS, LOAD_KNOBS, WRITE_SETTINGS
from workbench.results.study import StudyResult
from workbench.tuning.comparing import gains_on
from workbench.tuning.forecast import Row

_Group = dict[Any, list[Row]]
"""Rows that differ only in one setting, by its value."""


class Influence(NamedTuple):
    """The two values of a setting whose speeds differ the most."""

    setting: str
    faster: Any
    slower: Any
    speed_ratio: float
    size_ratio: float
    """The faster value's size on disk, over the slower one's."""
    is_clear: bool
    """Whether the gain is beyond the noise in most of the pairs."""


def influences(study: StudyResult, rows: list[Row]) -> list[Influence]:
    """Lists the settings that the study varied, the one that matters most first."""
    settings = [(row, _settings_of(study, row)) for row in rows if row.write and not row.baseline]
    found = []
    for name in KNOBS:
        groups = _groups(settings, name)
        pairs: dict[tuple[Any, Any], list[tuple[Row, Row]]] = defaultdict(list)
        for group in groups:
            for first, second in itertools.permutations(group, 2):
                pairs[first, second] += itertools.product(group[first], group[second])
        if compared := [_compare(name, *values, rows) for values, rows in pairs.items()]:
            found.append(max(compared, key=_weight))
    return sorted(found, key=_weight, reverse=True)


def _weight(influence: Influence) -> tuple[bool, float]:
    return influence.is_clear, influence.speed_ratio


def _settings_of(study: StudyResult, row: Row) -> dict[str, Any]:
    """The settings that apply to a row. A mode that takes no cap counts as full size."""
    written = vars(row.write_settings)
    settings = {
        name: value
        for name, value in written.items()
        if name in CAPS or written["write_mode"] in WRITE_SETTINGS[name].modes
    }
    settings |= row.load
    if study.candidates[row.id].has_usual_readers:  # They then follow from the workers.
        settings["read_concurrency"] = None
    return settings


def _groups(settings: list[tuple[Row, dict[str, Any]]], varied: str) -> list[_Group]:
    # Write modes have settings of their own, so only those that all of them share are held equal.
    held = [*CAPS, *LOAD_KNOBS] if varied == "write_mode" else KNOBS
    groups: dict[tuple[Any, ...], _Group] = defaultdict(lambda: defaultdict(list))
    for row, values in settings:
        if varied in values:
            others = tuple(values.get(name) for name in held if name != varied)
            groups[others][values[varied]].append(row)
    return list(groups.values())


def _compare(setting: str, first: Any, second: Any, pairs: list[tuple[Row, Row]]) -> Influence:
    """Takes the median ratio over the pairs of rows that differ only in these two values."""
    speed_ratio = statistics.median(a.images_per_s.value / b.images_per_s.value for a, b in pairs)
    size_ratio = statistics.median(a.dataset_bytes.value / b.dataset_bytes.value for a, b in pairs)
    is_clear = sum(gains_on(a, b) for a, b in pairs) > len(pairs) / 2
    return Influence(setting, first, second, speed_ratio, size_ratio, is_clear)
