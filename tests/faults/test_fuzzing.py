import signal
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_damaged_files_give_right_data_or_a_clear_error():
    command = [sys.executable, "-m", "tests.faults.fuzzing", "2000"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "'data'" in run.stdout
    assert "'LoaderError'" in run.stdout


def fuzz_jpegs(*arguments):
    command = [sys.executable, "-m", "tests.faults.jpeg_fuzzing", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_jpeg_decoder_stays_inside_its_buffers():
    run = fuzz_jpegs("30000")
    assert run.returncode == 0, run.stdout + run.stderr
    for kind in ("tables", "lengths", "markers", "entropy_data", "index"):
        assert f"damage_{kind}, decoded" in run.stdout
        assert f"damage_{kind}, refused" in run.stdout


def test_the_guard_pages_catch_a_read_past_the_end():
    assert fuzz_jpegs("100", "--slack-bytes=0").returncode in (-signal.SIGSEGV, -signal.SIGBUS)
