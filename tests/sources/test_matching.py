"""Finding files by the ids of a table."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaders.sources.tables import matching
from loaders.sources.tables.matching import Matcher


def by_comparing_with_every_file(names, name):
    """The rule itself: the most folders in common win, then the exact stem, then the ending."""
    if name in names:
        return [names.index(name)]
    folders, stem, ending = matching._parts(name)
    ranked = defaultdict(list)
    for n, (its_folders, its_stem, its_ending) in enumerate(map(matching._parts, names)):
        shared = list(zip(reversed(folders), reversed(its_folders), strict=False))
        is_alike = matching._loose(stem) == matching._loose(its_stem)
        if (
            is_alike
            and all(a == b for a, b in shared)
            and ending.lower() in ("", its_ending.lower())
        ):
            ranked[len(shared), stem == its_stem, ending == its_ending].append(n)
    return ranked[max(ranked)] if ranked else []


def paths(folders, endings):
    stems = ["7", "007", "7.0", "a", "A", "a.jpg", "\u00e9", "e\u0301"]
    parts = st.lists(st.sampled_from(folders), max_size=3), *map(st.sampled_from, (stems, endings))
    return st.builds(lambda above, stem, ending: "".join([*above, stem, ending]), *parts)


@settings(max_examples=1500)
@given(
    st.lists(paths(["x/", "y/", "x/", "./"], [".jpg", ".JPG", ".png"]), min_size=1, unique=True),
    st.lists(paths(["x/", "y/", "y\\", "./", "/"], ["", "", ".jpg", ".png"]), min_size=5),
)
def test_the_index_finds_what_a_search_would(names, ids):
    matcher = Matcher(names)
    assert [matcher.find(id) for id in ids] == [
        by_comparing_with_every_file(names, id) for id in ids
    ]


@pytest.mark.parametrize("form", ["c{}/{:02}", "c{}/{}", "c{}/{:02}.png", "/data/all/c{}/{:02}"])
def test_the_work_per_id_does_not_grow_with_the_files_that_share_its_name(form, monkeypatch):
    places = [(folder, number) for folder in range(1000) for number in range(2)]
    calls, parts = [], matching._parts
    monkeypatch.setattr(matching, "_parts", lambda name: calls.append(name) or parts(name))
    matcher = Matcher(["all/c{}/{:02}.png".format(*place) for place in places])
    assert [matcher.find(form.format(*place)) for place in places] == [[n] for n in range(2000)]
    assert len(calls) <= 3 * len(places)
