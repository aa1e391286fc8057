"""The report as a file in a browser, with no kernel and no network."""

import io

import pytest
from pypdf import PdfReader

from tests.browser import browser_page, expect, needs_browser, point_in, smallest_text_px
from tests.made_up import made_up_study

pytestmark = [pytest.mark.slow, needs_browser]
MARKUP = "</script>'\"><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def study():
    study = made_up_study(noise=0)
    study._result.survey.name = study._result.candidates[-1].baseline = MARKUP
    return study


@pytest.fixture
def report(study, tmp_path):
    url = study.report(tmp_path / "report.html").as_uri()
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
    assert [request for request in requests if not request.startswith("data:")] == [url]


def test_it_can_be_hovered_and_sorted(report):
    report.mouse.move(*point_in(report, 14))
    expect(report.locator(".tip")).to_contain_text("Raw pixels, shorter side 256 px, 4 workers")
    expect(report.locator(".tip")).to_contain_text("32,000 img/s")
    sizes = report.locator("table.configurations tbody td:nth-child(5)")
    for first in ("10 GB", "250 GB"):
        report.get_by_role("button", name="Disk").click()
        expect(sizes.first).to_have_text(first)


def test_users_text_stays_text(report):
    expect(report.locator("h1")).to_have_text(f"Tuning report: {MARKUP}")
    expect(report.locator(".guide-label")).to_contain_text(MARKUP)
    assert report.locator("script").count() == 1


def test_it_is_legible_on_a_phone(report):
    report.set_viewport_size({"width": 390, "height": 800})
    report.wait_for_function("document.querySelector('.frame svg').viewBox.baseVal.width < 390")
    assert smallest_text_px(report) >= 12
    assert report.evaluate("document.documentElement.scrollWidth") == 390


def test_on_a4_it_keeps_every_column_and_the_whole_config(report, study, tmp_path):
    pages = PdfReader(io.BytesIO(report.pdf(format="A4"))).pages
    printed = "".join("".join(page.extract_text() for page in pages).split())
    headings = report.locator("table.configurations th").all_text_contents()
    assert "".join("".join(headings[-5:]).split()) in printed.replace("\ufb01", "fi")
    for line in study.recommend().export(tmp_path / "loader.toml").read_text().splitlines():
        assert "".join(line.split()) in printed
