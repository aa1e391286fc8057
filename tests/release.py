"""The package as users install it: `make test-release`. The tests share one clean environment."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.timeout(1200)
LOAD = """
import sys, loaders
steps = [loaders.transforms.CenterCrop(32)]
batches = loaders.Loader(sys.argv[1], 64, transforms=steps)
print(sum(int(images.sum()) for images, _ in batches))
"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run(folder, sys.executable, "-m", "venv", ".")
    run(folder, "bin/pip", "wheel", "--no-deps", ROOT)
    run(folder, "bin/pip", "install", "--no-deps", *folder.glob("*.whl"))
    (listed,) = re.findall(r"^pip install (numba .*)", (ROOT / "docs/api.md").read_text(), re.M)
    run(folder, "bin/pip", "install", *listed.split())
    yield folder
    shutil.rmtree(folder)


def run(folder, *command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_short_list_loads_while_several_processes_compile(place, records, tmp_path):
    def load(_=None):
        return run(place, "bin/python", "-c", LOAD, records, NUMBA_CACHE_DIR=tmp_path)

    with ThreadPoolExecutor() as pool:
        together = list(pool.map(load, range(3)))
    assert all("compiling" in one.stderr for one in together)
    assert (later := load()).stderr == ""
    expected = run(place, sys.executable, "-c", LOAD, records).stdout
    assert {one.stdout for one in (*together, later)} == {expected}


def test_nothing_can_be_written(place, records, tmp_path):
    (package,) = place.glob("lib/*/site-packages/loaders")
    obeying = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    code = f"import os\nassert not os.access({str(package)!r}, os.W_OK)\n{LOAD}"
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOADERS_CACHE"), tmp_path)
    run(place, "chmod", "-R", "a-w", package, tmp_path)
    try:
        done = run(place, *obeying, "bin/python", "-c", code, records, **homes)
    finally:
        run(place, "chmod", "-R", "u+w", package, tmp_path)
    assert int(done.stdout) > 0
    assert not [*package.rglob("*.nbi"), *tmp_path.iterdir()]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job(place, origin, tmp_path):
    source = next(place.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    run(place, "bin/pip", "uninstall", "--yes", "loader-workbench")
    run(place, "bin/pip", "install", source)
    python, workbench = place / "bin/python", place / "bin/workbench"
    images = run(tmp_path, python, "-c", "import workbench as wb; print(wb.sample_data())")
    photos = images.stdout.strip()
    assert photos.startswith(str(place))
    run(tmp_path, workbench, "tune", photos, "--out", "tuned", "--prefer", "smallest")
    run(tmp_path, workbench, "write", photos, "train.records", "--config", "tuned/loader.toml")
    code = """
import loaders, workbench as wb
wb.Workbench("tuned/study.json").close()
print(sum(len(x) for x, _ in loaders.Loader.from_config("tuned/loader.toml", "train.records")))
"""
    assert run(tmp_path, python, "-c", code).stdout.split()[-1] == "160"
    assert "img/s" in (tmp_path / "tuned/report.html").read_text()
