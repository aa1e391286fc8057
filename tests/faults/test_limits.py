"""Input that is past a limit is refused before it takes time or memory."""

import itertools
import tracemalloc

import pytest

import workbench as wb
from loaders import Dataset, Loader, LoaderError, Table, ffcv
from loaders import transforms as T
from loaders.sources.tables import spreadsheet
from tests.support import VAL, photo, write

HUGE = range(10**11)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda data, _: Loader(data, indices=HUGE), "indices include 99999999999"),
        (lambda data, _: Loader(data, indices=range(10**30)), "indices include"),
        (lambda data, _: Loader(data, sampler=HUGE), "indices include 99999999999"),
        (lambda data, _: Loader(data, weights=HUGE), "weights has too many"),
        (lambda data, _: ffcv.Loader(data, 1, indices=HUGE), "indices include"),
        (lambda data, out: write(data, out, indices=HUGE), "indices include"),
        (lambda _, out: write(iter([photo(8, 8)]), out, indices=HUGE), "limit is 4,294,967,296"),
        (lambda data, _: Dataset(data, classes=HUGE), "classes has too many"),
        (lambda data, _: wb.sweep(data, max_short_side=itertools.count(1)), "combinations"),
    ],
)
def test_a_range_that_is_far_too_long(use, message, records, tmp_path):
    with pytest.raises(LoaderError, match=message):
        use(records, tmp_path / "out")


def test_a_batch_that_no_memory_holds(records):
    loader = Loader(records, 10**6, indices=[0] * 10**6, transforms=[T.Resize((20_000, 20_000))])
    with pytest.raises(LoaderError, match=r"no memory for a batch.*Lower batch_size"):
        next(iter(loader))


def test_a_table_with_a_line_of_a_gigabyte(tmp_path):
    with open(tmp_path / "a.csv", "wb") as file:
        file.write(b"id,label\ncat/00," + b"x" * 10**6)
        file.truncate(10**9)
    tracemalloc.start()
    with pytest.raises(LoaderError, match="a line of over 16 MB"):
        Table(tmp_path / "a.csv", VAL)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_limit_on_a_line_is_exact(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_LINE_BYTES", 20)
    rows = ["id,label", *(f"cat/0{n}," + "x" * 13 for n in range(4))]
    (tmp_path / "a.csv").write_text(ending.join(rows), newline="")
    assert len(Table(tmp_path / "a.csv", VAL)) == 4
    for n in range(1, 5):
        longer = [row + "x" * (place == n) for place, row in enumerate(rows)]
        (tmp_path / "a.csv").write_text(ending.join(longer), newline="")
        with pytest.raises(LoaderError, match="a line of over"):
            Table(tmp_path / "a.csv", VAL)
