"""HTML: whole reports, the fragments that notebooks show, and the widget's panels."""

from collections.abc import Callable
from typing import Any

import jinja2

from loaders.settings import KNOBS
from workbench.results import units
from workbench.results.profile import ProfileResult
from workbench.results.study import psnr_db
from workbench.views import assets, changes, chart, figures, flame, profile_plots, words

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    bytes=units.bytes_text,
    number=units.number_text,
    ratio=units.ratio_text,
    duration=units.duration_text,
    psnr=units.psnr_text,
    psnr_db=psnr_db,
    percent=lambda share: "n/a" if share is None else f"{share:.0%}",
    rate=units.rate_text,
    count=units.count_text,
    times=changes.times_text,
    size_change=changes.size_change_text,
    grade=chart.grade_of,
    storage=words.storage_title,
    capitalised=words.capitalised,
    url=figures.data_url,
    png_url=figures.png_data_url,
    frames=flame.frames,
    busiest_frames=flame.busiest_frames,
)
_templates.policies["json.dumps_kwargs"] = {"default": vars}  # For dataclasses, such as a Chart.
_templates.globals.update(words=words, assets=assets, profile_plots=profile_plots, knobs=KNOBS)


def render(template: str, **values: Any) -> str:
    """Fills in a file of templates/. Values are escaped, so the user's text stays text."""
    return units.printable(_templates.get_template(template).render(**values))


def part(name: str) -> Callable[..., str]:
    """Gives a macro of parts.html as a function."""
    macro: Callable[..., str] = getattr(_templates.get_template("parts.html").module, name)
    return lambda *arguments: units.printable(macro(*arguments))


def profile_page(result: ProfileResult, is_fragment: bool = False) -> str:
    """Renders a profile as a whole page, or as a fragment for a notebook."""
    return render("profile.html", result=result, is_fragment=is_fragment)
