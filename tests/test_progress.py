import io
import sys

from loaders.progress import progress_bar


def test_a_log_gets_two_whole_lines(capsys):
    with progress_bar(desc="Tuning", total=500, miniters=0, mininterval=0) as bar:
        for _ in range(500):
            bar.update()
    first, last, end = capsys.readouterr().err.split("\n")
    assert (first[:18], last[:20], end) == ("Tuning:   0% 0/500", "Tuning: 100% 500/500", "")


def test_a_terminal_gets_every_state(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    list(progress_bar(range(5), miniters=0, mininterval=0))
    assert all(f"{n}/5" in sys.stderr.getvalue() for n in range(6))
