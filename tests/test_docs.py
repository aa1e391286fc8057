"""The manual's examples run as they are written."""

import importlib.util
import json
import re
import sys
from unittest import mock

import numpy as np
import pytest
from torchvision.transforms.v2.functional import adjust_gamma

from loaders import Dataset, Loader, LoaderError
from loaders.introspection import TorchvisionBaseline, from_json, to_json
from loaders.sources import registry
from loaders.transforms.base import BY_NAME
from tests.support import ROOT, images_of, photo, write

ARCHITECTURE = ROOT / "docs/architecture.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


USERS_PAGES = [page for page in PAGES if examples(page) and page != ARCHITECTURE]


@pytest.mark.slow
@pytest.mark.parametrize("page", USERS_PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, in_this_process):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data_samples").symlink_to(ROOT / "data_samples")
    names = {}
    for code in examples(page):
        exec(code, names)
    if "bench" in names:
        names["bench"].close()


@pytest.fixture
def additions(tmp_path, monkeypatch):
    """The architecture page's examples, as a module of the package, until the test ends."""
    file = tmp_path / "additions.py"
    file.write_text("\n".join(examples(ARCHITECTURE)))
    spec = importlib.util.spec_from_file_location("loaders.transforms.additions", file)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    monkeypatch.setattr(registry, "FORMATS", registry.FORMATS.copy())
    with mock.patch.dict(BY_NAME):
        spec.loader.exec_module(module)
        yield module


def test_the_example_of_a_new_transform_works(additions, tmp_path):
    image = photo(9, 11)
    path = write([image], tmp_path / "a", write_mode="raw")
    never = additions.RandomPower(p=0)
    always = additions.RandomPower((0.5, 0.5), p=1)
    assert np.array_equal(images_of(Loader(path, transforms=[never]))[0], image)
    assert np.array_equal(images_of(Loader(path, transforms=[always]))[0], adjust_gamma(image, 0.5))
    assert from_json(to_json([always])) == [always]
    assert TorchvisionBaseline([always])(image)[0].shape == (3, 9, 11)


def test_the_example_of_a_new_source_format_works_with_splits(additions, tmp_path):
    labels = {"train": {"b.png": "oak", "a.png": "elm"}, "val": {"c.png": "oak"}}
    for split, classes in labels.items():
        (tmp_path / "trees" / split).mkdir(parents=True)
        (tmp_path / "trees" / split / "labels.json").write_text(json.dumps(classes))
        for name in classes:
            photo(9, 11).save(tmp_path / "trees" / split / name)
    [(_, train_labels)] = Loader(Dataset(tmp_path / "trees", split="train"), 2)
    val = Dataset(tmp_path / "trees", split="val")
    assert (train_labels.tolist(), val.classes, val[0][1]) == ([1, 0], ["elm", "oak"], 1)
    with pytest.raises(LoaderError, match=r"encoding.*a folder with a labels\.json"):
        Dataset(tmp_path / "trees/val", encoding="utf-8")


def test_the_example_of_a_new_source_format_leaves_other_folders_alone(additions, tmp_path):
    (tmp_path / "oak").mkdir()
    photo(9, 11).save(tmp_path / "oak/a.png")
    (tmp_path / "labels.json").write_text(json.dumps({"oak": "An oak tree"}))
    assert Dataset(tmp_path).classes == ["oak"]


def test_the_architecture_page_names_files_that_exist():
    names = set(re.findall(r"`([\w/]+(?:\.py|\.js|/))`", ARCHITECTURE.read_text()))
    tracked = [
        path for top in ("loaders", "workbench", "tests") for path in (ROOT / top).rglob("*")
    ]
    tracked += [ROOT / top for top in ("loaders", "workbench", "tests")]
    missing = {name for name in names if not any(path.match(name) for path in tracked)}
    assert missing == {"photos/", "programs/"}  # They are in LOADERS_TEST_DATA.


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
