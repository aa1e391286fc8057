"""How soon the widget's controls answer, in JupyterLab in a real browser.

A control's time runs from its event until the frame that shows the answer has been drawn.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.common import machine, print_table
from tests.made_up import JPG, VARIANTS, made_up_study
from tests.widgets.lab import Lab, open_lab

_USES = 30
_PAUSE_MS = 150
_TIME_ONE_USE = """async (bench, [selector, number]) => {
    const controls = [...bench.querySelectorAll(selector)].filter((c) => c.checkVisibility());
    const control = controls[number % controls.length];
    const changed = new Promise((resolve) => {
        const options = {subtree: true, childList: true, attributes: true, characterData: true};
        new MutationObserver((_, observer) => resolve(observer.disconnect()))
            .observe(bench.querySelector(".panel:not([hidden])"), options);
    });
    const start = performance.now();
    if (control.type === "range") {
        control.value = 20 + 2 * number;
        control.dispatchEvent(new Event("input", {bubbles: true}));
    } else {
        control.click();
    }
    await changed;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
_CONTROLS = {
    "The demand slider": ("Choose", "[aria-label='Demand slider']"),
    "The RAM slider": ("Choose", "[aria-label='RAM slider']"),
    "Picking a row": ("Choose", "tr[data-action]:not(.chosen)"),
    "Sorting the table": ("Choose", "[data-sort]"),
    "The step time slider": ("Stalls", "[type=range]"),
    "Opening a tab": ("Choose", "[role=tab]:not([aria-selected=true])"),
}
"""The tab of each, and a selector of its elements."""


def answer_times_ms(lab: Lab, tab: str, selector: str, uses: int) -> list[float]:
    lab.open(tab)
    times_ms = []
    for number in range(uses):
        lab.page.wait_for_timeout(_PAUSE_MS)
        times_ms.append(lab.bench.evaluate(_TIME_ONE_USE, [selector, number]))
    return times_ms


def measure(more_variants: int, uses: int) -> tuple[int, dict[str, list[float]]]:
    """Gives the number of a made-up study's configurations, and each control's times on it."""
    more = [
        (JPG | {"jpeg_quality": 50 + n}, 15 + 2 * n, 30 + n / 3, 3000 - 50 * n)
        for n in range(more_variants)
    ]
    study = made_up_study(variants=VARIANTS + more)
    with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        study.save(lab.folder / "study.json")
        lab.run("wb.Workbench('study.json')")
        times_ms = {name: answer_times_ms(lab, *where, uses) for name, where in _CONTROLS.items()}
    return len(study.to_frame()), times_ms


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"On {machine()}. Median and worst of {_USES} uses.")
    studies = dict(measure(more_variants, _USES) for more_variants in (4, 23))
    rows = [
        [name]
        + [f"{statistics.median(t[name]):.0f} ms, {max(t[name]):.0f} ms" for t in studies.values()]
        for name in _CONTROLS
    ]
    print_table(["Control", *(f"{count} configurations" for count in studies)], rows)


if __name__ == "__main__":
    main()
