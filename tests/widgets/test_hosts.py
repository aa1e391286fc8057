"""The whole way from data to an export, in each host, with real kernels that stop and restart."""

import os
import time

import nbformat
import pytest

import loaders
import workbench as wb
from tests.browser import expect, needs_browser, point_in
from tests.made_up import made_up_study
from tests.support import VAL
from tests.widgets.lab import NOTEBOOK, open_lab

pytestmark = [pytest.mark.slow, needs_browser]

LIKE_COLAB = """
import threading
import ipywidgets

assert ipywidgets.__version__ == "7.7.1"
send = ipywidgets.Widget._send


def send_unless_in_the_background(*arguments, **keywords):
    if threading.current_thread().name != "workbench":
        send(*arguments, **keywords)


ipywidgets.Widget._send = send_unless_in_the_background
"""


def test_a_sweep_is_run_stopped_resumed_and_exported(tmp_path):
    code = "wb.Workbench(wb.sample_data('val'), write_mode='jpg', num_workers=1, rounds=3)"
    out = tmp_path / "tuned"

    def trials():
        return wb.load(out / "study.json").trials if (out / "study.json").exists() else []

    with open_lab(tmp_path) as lab:

        def run_some_trials(button):
            before = len(trials())
            lab.button(button).dblclick()
            while len(trials()) == before:
                time.sleep(0.1)

        lab.run(code)
        expect(lab.bench.locator(".batch img")).to_have_count(16)
        lab.button("Next: run a sweep").click()
        lab.type("Add to JPEG quality", "60")
        lab.type("Crop size", "96")
        expect(lab.text("5 configurations on 40 images")).to_be_visible()
        run_some_trials("Run")
        expect(lab.bench.locator(".sweep .point").first).to_be_visible()
        lab.button("Stop").click()  # The kernel answers while the sweep runs.
        expect(lab.text("Stopped.")).to_be_visible()
        assert not list(out.glob(".workbench*"))

        lab.button("Resume").click()
        expect(lab.button("Stop")).to_be_visible()
        lab.command("notebook:interrupt-kernel")
        expect(lab.text("Stopped.")).to_be_visible()

        run_some_trials("Resume")
        kept = trials()
        lab.restart_kernel()
        lab.open("Data")
        lab.button("Another batch").click()
        expect(lab.text("If it was restarted, run this cell again")).to_be_visible()
        while list(out.glob(".workbench*")):
            time.sleep(0.1)
        lab.run(code)
        expect(lab.box("Crop size")).to_have_value("96 px")
        lab.button("Resume").click()
        expect(lab.text("The sweep is finished")).to_be_visible()
        assert trials()[: len(kept)] == kept
        expect(lab.bench.locator(".error")).to_have_count(0)

        lab.open("Choose")
        frame = wb.load(out / "study.json").to_frame()
        lab.page.mouse.click(*point_in(lab.bench, frame.query("jpeg_quality == 60").index[0]))
        expect(lab.text("Picked by hand")).to_be_visible()
        lab.open("Export")
        lab.button("Save report and config").click()
        expect(lab.text("Wrote tuned/loader.toml")).to_be_visible()
        lab.button("Convert the full dataset").click()
        expect(lab.text("Wrote 40 samples")).to_be_visible()

    loader = loaders.Loader.from_config(out / "loader.toml", out / "train.records")
    assert next(iter(loader))[0].shape == (40, 3, 96, 96)
    assert loader.dataset.write_settings["jpeg_quality"] == 60
    assert loader.dataset.classes == loaders.Dataset(VAL).classes
    assert "JPEG quality 60, 1 worker" in (out / "report.html").read_text()


@pytest.mark.parametrize("host", ["Notebook 7", "ipywidgets 7.7, with no background updates"])
def test_other_hosts(tmp_path, host):
    code = "wb.Workbench(wb.sample_data('val'), write_mode='raw', num_workers=1, rounds=1)"
    options = {"host": "notebook"}
    if host != "Notebook 7":
        options, code = {"packages": os.environ.get("LOADERS_TEST_IPYWIDGETS_7")}, LIKE_COLAB + code
        if not options["packages"]:
            pytest.skip("LOADERS_TEST_IPYWIDGETS_7 is not set")
    with open_lab(tmp_path, **options) as lab:
        lab.run(code)
        expect(lab.bench.locator(".batch img")).to_have_count(16)
        lab.open("Sweep")
        lab.button("Run").click()
        expect(lab.text("The sweep is finished")).to_be_visible()
        lab.open("Choose")
        lab.type("Size limit", "1 kB")
        expect(lab.text("Nothing qualifies")).to_be_visible()
        lab.open("Quality")
        expect(lab.bench.locator(".strip img")).to_have_count(10)


def test_a_saved_notebook_shows_the_verdict_and_the_plot_with_no_kernel(tmp_path):
    made_up_study().save(tmp_path / "study.json")
    with open_lab(tmp_path) as lab:
        lab.run("wb.Workbench('study.json')")
        lab.button("Pick JPEG quality 90, 1 worker").click()
        still = lab.page.locator("[class^=lw-still]")
        expect(still).to_contain_text("JPEG quality 90, 1 worker")
        expect(still).to_be_hidden()
        lab.command("docmanager:save")
        lab.restart_kernel()
        lab.page.reload()
        expect(still.get_by_role("heading")).to_be_visible()
        assert still.get_by_role("img").evaluate("image => image.naturalWidth") >= 800

    (_, output) = nbformat.read(tmp_path / NOTEBOOK, 4).cells[0].outputs
    assert "JPEG quality 90, 1 worker" in output.data["text/html"]
