"""Datasets and Loaders that the first release pickled, as into a checkpoint, still open."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, VAL

FIRST_RELEASE = "e21d72c"
MAKE = """
import loaders
from loaders import transforms as T

def loader(data, **options):
    recipe = [T.RandomResizedCrop(8), T.Normalize(0.5, 0.5)]
    return loaders.Loader(data, 2, transforms=recipe, fields=["image", "label"], **options)

fixtures, records = f"{root}/tests/sources/fixtures", f"{root}/tests/version_1/tiny.records"
made = {
    "folder": loaders.Dataset(f"{fixtures}/images"),
    "tar": loaders.Dataset(f"{fixtures}/shards"),
    "compressed": loaders.Dataset(f"{fixtures}/shard.tar.gz"),
    "parquet": loaders.Dataset(f"{fixtures}/images.parquet"),
    "zip": loaders.Dataset(archive),
    "records": loaders.Dataset(records, fields=["image", "label"]),
    "shards": loaders.Dataset(f"{root}/tests/version_1/shards", fields=["image", "label"]),
    "random": loader(records, order="random"),
    "quasi_random": loader(records, order="quasi_random", indices=[0, 2, 3]),
    "weights": loader(f"{fixtures}/images", weights=range(6)),
}
made["random"].load_state_dict(made["random"].state_dict() | {"epoch": 3, "samples_used": 2})
"""


def values_of(data):
    return [np.asarray(value).tolist() for item in data for value in item]


def test_what_the_first_release_pickled_gives_the_same_samples(tmp_path):
    pytest.importorskip("pyarrow")
    command = ["git", "archive", FIRST_RELEASE, "loaders"]
    release = subprocess.run(command, cwd=ROOT, capture_output=True)
    if release.returncode:
        pytest.skip("this checkout lacks the first release's commit")
    subprocess.run(["tar", "-x"], input=release.stdout, cwd=tmp_path, check=True)
    names = {"root": str(ROOT), "archive": shutil.make_archive(tmp_path / "val", "zip", VAL)}
    script = f"""globals().update({names!r}){MAKE}
import os, pickle, sys
assert loaders.__file__.startswith(os.getcwd())
sys.stdout.buffer.write(pickle.dumps(made))
"""
    old = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert old.returncode == 0, old.stderr.decode()

    exec(MAKE, names)
    opened = pickle.loads(old.stdout)
    assert opened.keys() == names["made"].keys()
    for name, fresh in names["made"].items():
        assert values_of(opened[name]) == values_of(fresh) != [], name
