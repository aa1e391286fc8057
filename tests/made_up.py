"""A study whose timings the tests choose."""

import random

import workbench as wb
from workbench.measuring.system.machine import this_machine
from workbench.results.base import Storage
from workbench.results.study import (
    Budget,
    Candidate,
    Estimate,
    Fidelity,
    Goal,
    Recipe,
    StudyResult,
    Survey,
    Timing,
    Trial,
    Variant,
)

SAMPLES = 1_000_000
JPG = {"write_mode": "jpg", "jpeg_quality": 90}
# Settings, GB, dB, and warm img/s per worker. Storage gives 100 MB/s.
VARIANTS = [
    (None, 110, None, 500),
    (JPG, 60, 40, 1500),
    (JPG | {"max_short_side": 320}, 40, 39.8, 2000),
    (JPG | {"jpeg_quality": 50, "max_short_side": 256}, 10, 29, 4000),
    ({"write_mode": "raw", "max_short_side": 256}, 250, 35, 8000),
]


def made_up_study(memory_gb=1000, variants=VARIANTS, workers=(1, 2, 4), noise=0.01, rounds=3):
    """Makes a finished study of a 4-core host, whose rates grow in proportion to the workers."""
    place = Storage(path="/data/<b>train", mount="/data", file_system="ext4")
    rng = random.Random(0)
    result = StudyResult(
        created="today",
        machine=this_machine().model_copy(
            update={"cores": 4, "memory_bytes": int(memory_gb * 1e9), "host": "secret-host"}
        ),
        seed=0,
        ranks=1,
        goal=Goal(),
        budget=Budget(time_s=None, scratch_bytes=1e9, rounds=rounds, window_s=1),
        recipe=Recipe(
            transforms=[{"name": "RandomResizedCrop", "size": 224}],
            output_bytes=150_528,
            is_assumed=False,
        ),
        survey=Survey(
            name="<b>train",
            place=place,
            samples=SAMPLES,
            is_loadable=True,
            indices=[0, 1],
            sizes=[(375, 500)] * 2,
            formats={"JPEG": 2},
        ),
        scratch=place,
        variants=[
            Variant(
                write=write,
                dataset_bytes=Estimate(value=gb * 1e9, low=gb * 0.99e9, high=gb * 1.01e9),
                write_images_per_s=1000 if write else None,
                storage_images_per_s=1e5 / gb,
                fidelity=Fidelity(
                    crops=9,
                    mean_squared_error=255**2 / 10 ** (db / 10) if db else 0,
                    ssim=1,
                    upscaled_share=0,
                ),
            )
            for write, gb, db, _ in variants
        ],
        candidates=[
            *(
                Candidate(
                    variant=n,
                    load={
                        "num_workers": count,
                        "read_concurrency": 8,
                        "batch_size": 64,
                        "batches_ahead": 3,
                        "order": "random",
                    },
                )
                for n in range(len(variants))
                for count in workers
            ),
            Candidate(
                variant=0,
                load={"num_workers": 1, "batch_size": 64, "order": "random"},
                baseline="torchvision",
            ),
        ],
        status="finished",
    )
    for number, candidate in enumerate(result.candidates):
        _, gb, _, per_worker = variants[candidate.variant]
        warm = per_worker * candidate.load["num_workers"]
        for round_ in range(rounds):
            for cache, rate in (("warm", warm), ("cold", min(warm, 1e5 / gb))):
                stall_s = {"read": 1 - rate / warm, "decode": rate / warm}
                timing = Timing(
                    images=1000, seconds=1000 / rate * rng.lognormvariate(0, noise), stall_s=stall_s
                )
                result.trials.append(
                    Trial(
                        candidate=number, phase="screen", round=round_, cache=cache, timing=timing
                    )
                )
    return wb.Study(result)
