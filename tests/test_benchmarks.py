"""The benchmarks take too long for the tests, but must not fall behind the code unseen."""

import importlib

import pytest

from tests.support import ROOT

PROGRAMS = [p.stem for p in sorted((ROOT / "benchmarks").glob("*.py")) if "main()" in p.read_text()]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_benchmark_imports_and_shows_its_help(name, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(f"benchmarks.{name}").main()
    assert "usage:" in capsys.readouterr().out
