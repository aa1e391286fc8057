import re
import time

import pytest
from playwright.sync_api import expect

import loaders
import workbench as wb
from tests.support import VAL
from tests.widgets.lab import BROWSER, lab_page, restart_kernel, run_cell

pytestmark = pytest.mark.skipif(not BROWSER, reason="install chromium to test in a browser")
expect.set_options(timeout=120_000)


def test_a_sweep_is_run_stopped_resumed_and_exported(tmp_path):
    code = "import workbench as wb\nwb.Workbench(wb.sample_data('val'), rounds=2, window_s=0.2)"
    out = tmp_path / "tuned"

    def trials():
        return wb.load(out / "study.json").trials

    with lab_page(tmp_path, code) as page:
        bench = page.locator(".jp-OutputArea")

        def tab(name):
            bench.get_by_role("tab", name=name).click()

        def button(name):
            return bench.get_by_role("button", name=name).filter(visible=True)

        def resume_for_some_trials(name):
            before = len(trials()) if (out / "study.json").exists() else 0
            button(name).click()
            while not (out / "study.json").exists() or len(trials()) < before + 2:
                time.sleep(0.1)

        expect(bench.get_by_text("images in val")).to_be_visible()
        tab("Sweep")
        for label, text in {"JPEG quality": "60, 90", "Workers": "1", "Crop size": "96"}.items():
            bench.get_by_label(label).first.fill(text)
            bench.get_by_label(label).first.press("Enter")
        expect(bench.get_by_text(re.compile("of 5 configurations"))).to_be_visible()
        resume_for_some_trials("Run")
        button("Stop").click()  # The kernel answers while the sweep runs.
        expect(button("Resume")).to_be_enabled()
        assert [path.name for path in out.iterdir()] == ["study.json"]

        resume_for_some_trials("Resume")
        kept = trials()
        restart_kernel(page)
        while list(out.glob(".workbench*")):
            time.sleep(0.1)
        run_cell(page)
        expect(button("Resume")).to_be_enabled()
        button("Resume").click()
        expect(bench.get_by_text("The sweep is finished")).to_be_visible()
        assert trials()[: len(kept)] == kept

        tab("Choose")
        point = button(re.compile("^jpg q60"))
        point.hover()
        expect(bench.locator(".tip")).to_contain_text("jpg q60, 1 worker")
        point.click()
        expect(bench.get_by_text("picked by hand")).to_be_visible()
        tab("Export")
        button("Export report and config").click()
        expect(bench.get_by_text("Wrote tuned/loader.toml")).to_be_visible()
        button("Convert the full dataset").click()
        expect(bench.get_by_text("Wrote 40 samples")).to_be_visible()

    loader = loaders.Loader.from_config(out / "loader.toml", out / "train.records")
    assert next(iter(loader))[0].shape == (40, 3, 96, 96)
    assert (loader.dataset.write_settings["jpeg_quality"], loader.dataset.classes) == (
        60,
        loaders.Dataset(VAL).classes,
    )
    assert "jpg q60" in (out / "report.html").read_text()
