"""The tuner's forecasts against the whole dataset, converted and loaded for real.

The true runs take place between the sweep's own trials, so that both meet the same drift.
"""

import argparse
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
from workbench.tuning.statistics import estimate_total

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


def rates(source: Path, seen_as: Path, is_cold: bool, seconds: float, **options: Any) -> list[str]:
    study = wb.sweep(
        seen_as, scratch=seen_as.parent, progress=False, start=False, **GRID, **options
    )
    result = study.internal_result
    truths = defaultdict(list)
    paths = [
        seen_as.with_name(converted(source, variant.write).name) for variant in result.variants
    ]

    def true_rate(loader: loaders.Loader, path: Path) -> float:
        if is_cold:
            evict(path)
        else:
            warm(image_files(path) if path.is_dir() else [path])
        return 1 / seconds_per_image(loader, 0, seconds, is_cold)

    def after_trial(_: wb.SweepProgress) -> None:
        if (
            result.trials
            and (trial := result.trials[-1]).phase == "screen"
            and trial.cache == "warm"
        ):
            candidate = result.candidates[trial.candidate]
            path = paths[candidate.variant]
            if (
                not (candidate.baseline or (is_cold and path.is_dir()))
                and len(truths[trial.candidate]) <= trial.round
            ):
                loader = loaders.Loader(path, transforms=CROP, seed=trial.round, **candidate.load)
                truths[trial.candidate].append(true_rate(loader, path))

    study.resume(progress=False, on_progress=after_trial)
    # On slow storage, a dataset that never fits in memory is what makes every epoch cold.
    what_if = {"memory_bytes": 1e6} if is_cold else {}
    frame = study.to_frame(**what_if).loc[[n for n in truths if truths[n]]]
    truth = {n: statistics.geometric_mean(truths[n]) for n in frame.index}
    errors = [abs(frame.images_per_s[n] / truth[n] - 1) for n in frame.index]
    for n in frame.index:
        print(
            f"{frame.label[n]}: forecast {frame.images_per_s[n]:,.0f}, true {truth[n]:,.0f} img/s"
        )
    noise = [abs(a / b - 1) for n in frame.index for a, b in itertools.combinations(truths[n], 2)]

    chosen = study.recommend(**what_if)
    config = chosen.export(source.with_name("loader.toml"))
    allowed = frame.index[frame.psnr_db >= result.goal.min_psnr_db]
    best = max(allowed, key=truth.__getitem__)
    ratio = "the same"
    if best != chosen.id:  # The best of many noisy runs is flattered, so the two meet again.
        ours, theirs = (paths[result.candidates[n].variant] for n in (chosen.id, best))
        exported = loaders.Loader.from_config(config, ours)
        rival = loaders.Loader(theirs, transforms=CROP, **result.candidates[best].load)
        ratios = [true_rate(exported, ours) / true_rate(rival, theirs) for _ in range(5)]
        ratio = f"{statistics.median(ratios):.2f}"
    return [
        f"{len(frame)}",
        f"{statistics.median(errors):.1%}",
        f"{max(errors):.1%}",
        f"{statistics.median(noise):.1%}",
        ratio,
    ]


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--slow-mount", type=Path, required=True, help="see datasets.slow_mount")
    parser.add_argument("--samples", type=int, default=5000)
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
            start_s = time.perf_counter()
            study = wb.sweep(source, scratch=scratch, progress=False)
            print(
                f"The default sweep took {time.perf_counter() - start_s:.0f} s on "
                f"{len(study.internal_result.survey.indices)} images: {study!r}"
            )
            sizes(source, study, draws=400)
        if "warm" in options.parts:
            rows.append(["warm", *rates(source, source, False, 1.0, **sampled)])
        if "slow" in options.parts:
            with slow_mount(options.slow_mount, source.parent, 40, 5) as mount:
                slow = rates(
                    source, mount / source.name, True, 1.0, num_workers=2, rounds=2, **sampled
                )
                rows.append(["40 MB/s, 5 ms, cold", *slow])
    header = [
        "Storage",
        "Configurations",
        "Median error",
        "Worst",
        "Repeat noise",
        "Exported against best",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
