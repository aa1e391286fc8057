"""The tuner's forecasts against the whole dataset, converted and loaded for real.

The true runs take place between the sweep's own rounds, so that both meet the same drift.
"""

import argparse
import io
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import loaders
import workbench as wb
from benchmarks.common import image_files, machine, print_table, warm, without_head_starts
from benchmarks.datasets import slow_mount, varied_crops
from benchmarks.profiler import CROP, evict, seconds_per_image
from loaders.sources.opening import open_reader
from workbench.measuring.data.survey import Population
from workbench.results.study import variant_name
from workbench.tuning.forecast import Forecaster, Scenario
from workbench.tuning.statistics import estimate_total

_COLD_S = 1.5
GRID: dict[str, Any] = {
    "write_mode": ["jpg", "raw"],
    "jpeg_quality": [75, 90],
    "max_short_side": [256, 320],
}


def converted(source: Path, write: dict[str, Any] | None) -> Path:
    path = source.with_name(variant_name(write).replace(" ", "-")) if write else source
    if write and not path.exists():
        loaders.write(source, path, progress=False, **write)
    return path


def sizes(source: Path, study: Any, draws: int) -> None:
    """The study's own forecasts, and then those of many other samples of the same size."""
    result = study.internal_result
    rows = []
    reader = open_reader(source)
    template = result.survey.model_copy()
    population = Population(reader, 0, len(template.indices))
    file_sizes = reader.sample_bytes(np.arange(template.samples))
    samples = [population.draw(len(template.indices)) for _ in range(draws)]
    for variant in (variant for variant in result.variants if variant.write):
        path = converted(source, variant.write)
        stored = open_reader(path).sample_bytes(np.arange(template.samples))
        errors = []
        covered = []
        for indices in samples:
            template.source_bytes = file_sizes[indices].tolist()
            estimate = estimate_total(template, stored[indices].tolist())
            errors.append(abs(estimate.value / stored.sum() - 1))
            covered.append(estimate.low - 1 <= stored.sum() <= estimate.high + 1)
        error = variant.dataset_bytes.value / path.stat().st_size - 1
        rows.append(
            [
                variant_name(variant.write),
                f"{error:+.2%}",
                f"{max(errors):.1%}",
                f"{np.mean(covered):.1%}",
            ]
        )
    print_table(
        ["Storage", "Size error", f"Worst of {draws} samples", "Intervals that cover"], rows
    )


def true_rates(
    loaders_by_id: dict[int, tuple[loaders.Loader, Path]], is_cold: bool, turns: int
) -> dict[int, float]:
    """Times epochs of the whole dataset, of each loader in turn. A cold one is cut short."""
    seconds: dict[int, list[float]] = defaultdict(list)
    for _ in range(turns):
        for number, (loader, path) in loaders_by_id.items():
            if is_cold:
                evict(path)
                seconds[number].append(seconds_per_image(loader, 0, _COLD_S, is_cold))
                continue
            start_s = time.perf_counter()
            for _ in loader:
                pass
            seconds[number].append((time.perf_counter() - start_s) / len(loader.dataset))
    return {number: 1 / statistics.mean(own) for number, own in seconds.items()}


def rates(source: Path, seen_as: Path, is_cold: bool, **options: Any) -> list[str]:
    """Sweeps once, and repeats the true measurement after each round of its trials."""
    study = wb.sweep(
        seen_as, scratch=seen_as.parent, progress=False, start=False, **GRID, **options
    )
    result = study.internal_result
    whole = {}
    for number, candidate in enumerate(result.candidates):
        path = seen_as.with_name(converted(source, result.variants[candidate.variant].write).name)
        if not (candidate.baseline or (is_cold and path.is_dir())):
            whole[number] = (loaders.Loader(path, transforms=CROP, **candidate.load), path)
    if not is_cold:
        true_rates(whole, is_cold, turns=1)  # The first epoch reads the files, and indexes them.
    repeats = []
    rounds = set()

    def before_each_round(progress: wb.SweepProgress) -> None:
        is_new = progress.activity not in rounds and progress.activity.endswith("warm")
        if is_new and result.trials:
            rounds.add(progress.activity)
            if not is_cold:
                warm(image_files(seen_as))  # Cold trials have evicted the sample's files.
            repeats.append(true_rates(whole, is_cold, turns=1 if is_cold else 2))

    study.resume(progress=False, on_progress=before_each_round)
    # On slow storage, a dataset that never fits in memory is what makes every epoch cold.
    what_if = {"memory_bytes": 1e6} if is_cold else {}
    frame = study.to_frame(**what_if).loc[list(whole)]
    truth = {n: statistics.harmonic_mean([repeat[n] for repeat in repeats]) for n in whole}
    for n in whole:
        print(
            f"{frame.label[n]}: forecast {frame.images_per_s[n]:,.0f}, true {truth[n]:,.0f} img/s"
        )

    def ratio_error(pair: tuple[int, ...]) -> float:
        first, second = (frame.images_per_s[n] / truth[n] for n in pair)
        return float(max(first / second, second / first) - 1)

    pairs = list(itertools.combinations(whole, 2))
    raw_pairs = [pair for pair in pairs if list(frame.write_mode[list(pair)]).count("raw") == 1]
    covered = [
        frame.images_per_s_low[n] <= rate <= frame.images_per_s_high[n]
        for repeat in repeats
        for n, rate in repeat.items()
    ]
    cold_rows = Forecaster(result).rows(Scenario())
    others = [row.stall_shares("cold").get("other", 0) for row in cold_rows if not row.baseline]
    return [
        f"{len(whole)}",
        f"{statistics.median(map(ratio_error, pairs)):.1%}",
        f"{statistics.median(map(ratio_error, raw_pairs)):.1%}",
        f"{statistics.median(abs(frame.images_per_s[n] / truth[n] - 1) for n in whole):.1%}",
        f"{sum(covered)} of {len(covered)}",
        f"{(frame.images_per_s_high / frame.images_per_s_low).median():.2f}",
        f"{max(others):.1%}",
    ]


def default_sweep(source: Path, scratch: str) -> Any:
    """Runs the default sweep, and prints how long it and its first plot took."""
    start_s = time.perf_counter()
    plotted_s = []

    def plot_once(progress: wb.SweepProgress) -> None:
        if progress.done and not plotted_s:
            progress.study.plot().savefig(io.BytesIO())
            plotted_s.append(time.perf_counter() - start_s)

    study = wb.sweep(source, scratch=scratch, progress=False, on_progress=plot_once)
    print(
        f"The default sweep took {time.perf_counter() - start_s:.0f} s, and its first plot came "
        f"after {plotted_s[0]:.0f} s. It sampled {study.plan.sample_size} images: {study!r}"
    )
    return study


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--slow-mount", type=Path, required=True, help="see datasets.slow_mount")
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--sweeps", type=int, default=3, help="how often to do the warm part")
    parser.add_argument("--parts", nargs="+", default=["sizes", "warm", "slow"])
    options = parser.parse_args()
    files = image_files(options.images)
    rows = []
    print(
        f"{options.samples:,} crops of {len(files)} photographs, a fifth sampled, on {machine()}."
    )
    with tempfile.TemporaryDirectory() as scratch:
        source = varied_crops(files, Path(scratch, "data", "train"), options.samples, (300, 700))
        sampled: dict[str, Any] = {"sample_size": options.samples // 5}
        if "sizes" in options.parts:
            sizes(source, default_sweep(source, scratch), draws=400)
        for _ in range(options.sweeps if "warm" in options.parts else 0):
            rows.append(["warm", *rates(source, source, False, **sampled)])
        if "slow" in options.parts:
            with slow_mount(options.slow_mount, source.parent, 40, 5) as mount:
                slow = rates(source, mount / source.name, True, num_workers=2, rounds=2, **sampled)
                rows.append(["40 MB/s, 5 ms, cold", *slow])
    header = ["Storage", "Settings", "Ratios off by", "With raw", "Rates off by"]
    print_table(
        [*header, "Repeats covered", "Interval, top over bottom", '"Other" when cold'], rows
    )


if __name__ == "__main__":
    main()
