"""What the first release pickled, as into a checkpoint, still opens."""

import pickle
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

import workbench as wb
from tests.support import ROOT, VAL, write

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


def pickled_by_first_release(code, names, folder):
    """Runs the code in the first release, with these globals, and unpickles its `made` here."""
    if numba.version_info.short < (0, 62):
        pytest.skip("the first release needs numba 0.62")
    command = ["git", "archive", FIRST_RELEASE, "loaders", "workbench"]
    release = subprocess.run(command, cwd=ROOT, capture_output=True)
    if release.returncode:
        pytest.skip("this checkout lacks the first release's commit")
    subprocess.run(["tar", "-x"], input=release.stdout, cwd=folder, check=True)
    script = f"""globals().update({names!r}){code}
import loaders, os, pickle, sys
assert loaders.__file__.startswith(os.getcwd())
sys.stdout.buffer.write(pickle.dumps(made))
"""
    old = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert old.returncode == 0, old.stderr.decode()
    return pickle.loads(old.stdout)


@pytest.mark.slow
def test_what_the_first_release_pickled_gives_the_same_samples(tmp_path):
    pytest.importorskip("pyarrow")
    names = {"root": str(ROOT), "archive": shutil.make_archive(tmp_path / "val", "zip", VAL)}
    opened = pickled_by_first_release(MAKE, names, tmp_path)
    exec(MAKE, names)
    assert opened.keys() == names["made"].keys()
    for name, fresh in names["made"].items():
        assert values_of(opened[name]) == values_of(fresh) != [], name


@pytest.mark.slow
def test_a_study_and_a_profile_that_it_pickled_equal_their_files(tmp_path):
    files = [str(ROOT / "tests/version_1" / name) for name in ("study.json", "profile.json")]
    code = """
import workbench as wb
made = [wb.load(file) for file in files]
made[0].recommend()  # The study now holds its fitted forecasts too.
"""
    study, profile = pickled_by_first_release(code, {"files": files}, tmp_path)
    assert study.to_frame().equals(wb.load(files[0]).to_frame())
    assert profile.verdict == wb.load(files[1]).verdict
    for result, file in zip((study, profile), files, strict=True):
        saved = result.save(tmp_path / "unpickled.json").read_text()
        assert saved == wb.load(file).save(tmp_path / "opened.json").read_text()
        assert "img/s" in result.report(tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"shard_samples": 7}])
def test_the_first_release_reads_originals_that_have_entry_indexes(tmp_path, options):
    path = write(VAL, tmp_path / "data", write_mode="original", **options)
    files = list(path.glob("*.records")) or [path]
    assert all(b"entry_offsets" in file.read_bytes() for file in files)
    code = """
import loaders
batches = loaders.Loader(path, 8, transforms=[loaders.transforms.CenterCrop(32)])
made = [[value.tolist() for value in batch] for batch in batches]
"""
    names = {"path": str(path)}
    theirs = pickled_by_first_release(code, names, tmp_path)
    exec(code, names)
    assert theirs == names["made"] != []
