"""What the widget does in the browser, by mouse and by keyboard."""

import math
import re

import pytest

import workbench as wb
from tests.browser import centre_of, expect, needs_browser, point_in, smallest_text_px
from tests.made_up import JPG, VARIANTS, made_up_study
from tests.support import VAL
from tests.widgets.lab import open_lab

pytestmark = [pytest.mark.slow, needs_browser]

CLOSE_TO_THE_SECOND = (JPG | {"jpeg_quality": 91}, 61.5, 40, 1520)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    study = made_up_study(variants=[*VARIANTS, CLOSE_TO_THE_SECOND], noise=0)
    study.save(folder / "study.json")
    with open_lab(folder) as lab:
        yield lab


@pytest.fixture
def lab(server):
    """A new workbench of the made-up study, on Choose."""
    server.page.set_viewport_size({"width": 1200, "height": 1500})
    (server.folder / "workbench.json").unlink(missing_ok=True)
    server.run("wb.Workbench('study.json')")
    expect(server.bench.locator(".point")).to_have_count(18)
    return server


def choice_of(lab):
    return lab.bench.locator(".fact.present b")


def test_a_typed_value_applies_on_enter_or_on_leaving_the_box(lab):
    lab.type("Demand", "1200")
    expect(lab.box("Demand")).to_have_value("1,200 img/s")
    expect(lab.text("demand 1,200")).to_be_visible()
    expect(lab.box("Demand")).to_be_focused()
    lab.box("Size limit").fill("45gb")
    lab.page.keyboard.press("Tab")
    expect(lab.box("Size limit")).to_have_value("45 GB")
    expect(choice_of(lab)).to_have_text("JPEG quality 90, shorter side 320 px, 1 worker")
    lab.type("RAM", "plenty")
    expect(lab.bench.get_by_role("alert")).to_contain_text("such as 64 GB, not 'plenty'")


def test_typing_does_not_reach_the_notebooks_shortcuts(lab):
    lab.box("Size limit").press_sequentially("150 mb")  # M and B would change and add a cell.
    lab.button("Warm").first.focus()
    lab.page.keyboard.type("bmx")
    expect(lab.box("Size limit")).to_have_value("150 MB")
    expect(lab.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(1)


def test_of_two_close_points_a_click_picks_the_nearer(lab):
    first, second = point_in(lab.bench, 5), point_in(lab.bench, 17)
    assert 2 < math.dist(first, second) < 8
    for place, name in ((first, "quality 90, 4"), (second, "quality 91, 4"), (first, "90, 4")):
        lab.page.mouse.click(*place)
        expect(choice_of(lab)).to_contain_text(name)
        expect(lab.bench.locator(".tip")).to_contain_text(name)


def test_each_label_is_joined_to_its_own_point_and_covers_no_other(lab):
    labels = lab.bench.locator(".choose text.label").all()
    assert len(labels) == 6
    places = {number: point_in(lab.bench, number) for number in range(18)}
    for label, leader in zip(labels, lab.bench.locator(".choose .leader").all(), strict=True):
        box, own = label.bounding_box(), int(label.get_attribute("data-id"))
        point = lab.bench.locator(f'.point[data-id="{own}"]').get_attribute("transform")
        assert leader.get_attribute("d").startswith(f"M{point.removeprefix('translate(')[:-1]}L")
        for x, y in places.values():
            assert not (0 < x - box["x"] < box["width"] and 0 < y - box["y"] < box["height"])


def test_dragging_a_box_zooms_the_plot(lab):
    x, y = point_in(lab.bench, 5)
    mouse = lab.page.mouse
    mouse.move(x - 20, y - 15)
    mouse.down()
    mouse.move(x + 20, y + 15, steps=3)
    mouse.up()
    expect(lab.bench.locator(".point")).to_have_count(2)
    assert math.dist(point_in(lab.bench, 5), point_in(lab.bench, 17)) > 40
    lab.button("Show all").click()
    expect(lab.bench.locator(".point")).to_have_count(18)


def test_the_table_sorts_and_is_linked_to_the_plot(lab):
    rows = lab.bench.locator("table.configurations tbody tr")
    lab.button("Disk").click()
    expect(rows.first).to_contain_text("10 GB")
    rows.first.hover()
    expect(lab.bench.locator(".tip")).to_contain_text("JPEG quality 50")
    rows.first.click()
    expect(choice_of(lab)).to_contain_text("JPEG quality 50")
    expect(rows.first).to_have_class("chosen")
    lab.page.mouse.move(*point_in(lab.bench, 14))
    expect(lab.bench.locator("tr[data-active]")).to_contain_text("Raw pixels")


def test_the_tabs_the_plot_and_the_sliders_work_by_keyboard(lab):
    keyboard = lab.page.keyboard
    lab.bench.locator(".choose .frame").focus()
    for key in (*["ArrowUp"] * 9, "Enter"):
        keyboard.press(key)
    expect(choice_of(lab)).to_have_text("Raw pixels, shorter side 256 px, 4 workers")
    lab.box("Fidelity floor slider").focus()
    keyboard.press("End")
    expect(lab.box("Fidelity floor")).to_have_value("50 dB")
    for _ in range(5):
        keyboard.press("ArrowLeft")
    expect(lab.box("Fidelity floor")).to_have_value("48 dB")
    lab.bench.get_by_role("tab", name="Choose").focus()
    for _ in range(2):
        keyboard.press("ArrowRight")
    expect(lab.text("Decoding against reading")).to_be_visible()
    expect(lab.bench.get_by_role("tab", name="Stalls")).to_be_focused()


@pytest.mark.parametrize("width_px", [900, 500])
def test_a_narrow_window_keeps_the_text_legible(lab, width_px):
    lab.page.set_viewport_size({"width": width_px, "height": 1500})
    fits = "frame => Math.abs(frame.firstChild.viewBox.baseVal.width - frame.clientWidth) < 2"
    while not lab.bench.locator(".choose .frame").evaluate(fits):
        lab.page.wait_for_timeout(50)
    assert smallest_text_px(lab.bench) >= 12
    for tab in ("Data", "Sweep", "Choose", "Quality", "Stalls", "Export"):
        lab.open(tab)
        assert lab.bench.evaluate("bench => bench.scrollWidth <= bench.clientWidth"), tab


def test_hollow_points_and_text_show_in_the_dark_theme(lab):
    def brightness(element, name):
        colour = element.evaluate("(element, name) => getComputedStyle(element)[name]", name)
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    try:
        expect(lab.bench).to_have_css("background-color", "rgb(17, 17, 17)")
        assert brightness(lab.bench.locator(".point .hollow").first, "stroke") > 100
        assert brightness(lab.bench.locator("text.label").first, "fill") > 200
    finally:
        lab.command("apputils:change-theme", theme="JupyterLab Light")
        expect(lab.bench).to_have_css("background-color", "rgb(255, 255, 255)")
        expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)


def test_files_download_and_code_is_copied(lab, tmp_path):
    lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    choice = wb.load(lab.folder / "study.json").recommend()
    lab.open("Export")
    with lab.page.expect_download() as waiting:
        lab.button("loader.toml").click()
    assert waiting.value.suggested_filename == "loader.toml"
    assert waiting.value.path().read_bytes() == choice.export(tmp_path / "a").read_bytes()
    lab.button("Copy the code").click()
    expect(lab.text("Copied")).to_be_visible()
    assert lab.page.evaluate("navigator.clipboard.readText()") == choice.snippet(
        "tuned/loader.toml"
    )


def test_the_picture_wipes_pans_and_zooms_where_it_is_clicked(server):
    server.run(f"wb.Workbench({str(VAL)!r}, jpeg_quality=20).quality")
    viewport, mouse = server.bench.locator(".viewport"), server.page.mouse
    expect(server.bench.locator(".strip img")).to_have_count(10)
    expect(server.bench.locator(".wipe.outdated")).to_have_count(0)
    box = viewport.bounding_box()

    def picture():
        """Its left, its top and its width, as shares of the viewport."""
        shown = viewport.locator("img").first.bounding_box()
        found = shown["x"] - box["x"], shown["y"] - box["y"], shown["width"]
        return pytest.approx([length / box["width"] for length in found], abs=0.01)

    mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] * 3 / 4)
    assert picture() == [-0.25, -0.75, 2]
    mouse.down()
    mouse.move(box["x"], box["y"] + box["height"], steps=3)
    mouse.up()
    assert picture() == [-0.5, -0.5, 2]
    server.page.keyboard.press("0")
    assert picture() == [0, 0, 1]

    divider = server.bench.get_by_role("slider", name="Divider")
    mouse.move(*centre_of(divider))
    mouse.down()
    mouse.move(box["x"] + box["width"] / 5, box["y"] + 100, steps=3)
    mouse.up()
    expect(divider).to_have_attribute("aria-valuenow", "20")
    divider.press("ArrowRight")
    expect(divider).to_have_attribute("aria-valuenow", "25")
