import subprocess
import sys

from tests.support import ROOT


def test_damaged_files_give_right_data_or_a_clear_error():
    command = [sys.executable, "-m", "tests.faults.fuzzing", "2000"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "'data'" in run.stdout
    assert "'LoaderError'" in run.stdout
