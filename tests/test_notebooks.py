import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT
from workbench.api.lab import copy_notebooks

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert sum(cell.source.count("wb.sample_data()") for cell in notebook.cells) == 1
    NotebookClient(notebook, timeout=280, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [o.data for cell in notebook.cells for o in cell.get("outputs", []) if "data" in o]
    assert any(data.keys() - {"text/plain"} for data in shown)


def test_lab_copies_the_notebooks_and_keeps_the_users_edits(tmp_path):
    (tmp_path / NOTEBOOKS[0].name).write_text("mine")
    copies = copy_notebooks(tmp_path)
    assert [copy.read_text() for copy in copies] == [
        "mine",
        *(n.read_text() for n in NOTEBOOKS[1:]),
    ]
