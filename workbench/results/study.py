"""A tuning study: what was asked, and every raw timing, failed trials included."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from loaders import Dataset, config, fields, introspection
from loaders.settings import CAPS, LoadSettings, WriteSettings, default_readers, short_name
from loaders.sources import SourceOptions
from workbench.results.accuracy import Accuracy
from workbench.results.base import (
    Cache,
    Cause,
    Count,
    Document,
    Estimate,
    Positive,
    Result,
    Storage,
    Text,
)
from workbench.results.present import PresentLoader

Picture = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]
"""A WebP image in base 64."""
Phase = Literal["screen", "final", "confirm"]
USUAL_CROP = 224
SOURCE_VARIANT = 0
"""The number of the variant that is the source as it is, unconverted."""
DEFAULT_MIN_PSNR_DB = 33.0
"""The fidelity floor. docs/benchmarks.md has the measurement that it comes from."""
USUAL_MIN_PSNR_DB = 38.0
"""What a recommendation keeps unless the user sets a floor, or an accuracy check clears it."""
Preference = Literal["balanced", "fastest", "smallest", "lossless", "faithful"]
_GOLDEN_RATIO_FRACTION = 0.6180339887

# The names of the baselines. Saved studies hold them.
TORCHVISION = "torchvision"
USERS_LOADER = "your loader"
USERS_RETUNED = "your loader with other arguments"
OVER_RECORDS = "a DataLoader over records"


class Goal(Result):
    """What a recommendation must meet. `demand` is in img/s per rank."""

    demand: Positive | None = None
    max_bytes: Positive | None = None
    min_psnr_db: float = DEFAULT_MIN_PSNR_DB
    is_floor_given: bool = False
    prefer: Preference = "balanced"

    @property
    def has_own_floor(self) -> bool:
        """Whether the user set `min_psnr_db`. The first release kept only its value."""
        return self.is_floor_given or self.min_psnr_db != DEFAULT_MIN_PSNR_DB


class Thumbnail(Result):
    """A small picture of a sampled image."""

    name: Text
    picture: Picture


class Opening(Result):
    """The arguments of `Dataset` that open a source again."""

    path: Text
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        SourceOptions.of(self.options)
        return self

    def open(self) -> Dataset | str:
        """Returns what `loaders.write` takes: a Dataset, or just the path if it has no options."""
        return Dataset(self.path, **self.options) if self.options else self.path


class Survey(Result):
    """The source, and the sample of it that stands for the whole."""

    name: Text
    place: Storage | None
    samples: Count
    is_loadable: bool
    """Whether the Loader can read it without conversion."""
    class_counts: dict[Text, int] = {}
    origin: Opening | None = None
    """How to open the source. A Python object has no origin."""
    validation: Opening | None = None
    ignored: dict[Text, int] = {}
    understood: list[Text] = []
    """Sentences on its layout, its labels, and the files that were passed over."""
    indices: list[int]
    """The sample, in order of file size where that is known."""
    source_bytes: list[int] = []
    mean_source_bytes: Estimate | None = None
    """The mean file size over the whole source."""
    sizes: list[tuple[int, int]] = []
    formats: dict[str, int] = {}
    channels: int = 3
    problems: dict[int, tuple[Text, Text]] = {}
    """The name of each sampled image that cannot be read, and the reason, by its index."""
    thumbnails: list[Thumbnail] = []
    digests: dict[str, str] = {}
    """Digests of parts of the data, to tell later whether it has changed."""

    @property
    def good_indices(self) -> list[int]:
        """The sampled images that can be read.

        They are ordered by the golden ratio, so that any stretch of them spans all file sizes.
        """
        order = sorted(range(len(self.indices)), key=lambda n: n * _GOLDEN_RATIO_FRACTION % 1)
        return [self.indices[n] for n in order if self.indices[n] not in self.problems]

    raster_dtype: Literal["uint8", "uint16", "int16", "int32", "float32", "float64"] | None = None
    """The dtype of images that are a Raster, whose bands are the `channels`."""

    @property
    def image_type(self) -> fields.AnyImage:
        """The images' field, as far as it bears on transforms."""
        if self.raster_dtype:
            return fields.Raster(self.raster_dtype, self.channels)
        return fields.Image(self.channels)


class CropPair(Result):
    """The same crop of an original and of its stored copy."""

    name: Text
    mean_squared_error: float
    original: Picture
    stored: Picture


class Fidelity(Result):
    """How the crops that the model would see compare with the same crops of the originals."""

    crops: int
    mean_squared_error: float
    ssim: float
    upscaled_share: float
    top1_agreement: float | None = None
    worst: list[CropPair] = []


def psnr_db(mean_squared_error: float) -> float:
    """Returns the PSNR of 8-bit pixels. It is infinite if they are identical."""
    return 10 * math.log10(255**2 / mean_squared_error) if mean_squared_error > 0 else math.inf


class _Outcome(Result):
    """A result that the sweep fills in. Assignments are checked, so that it can always be saved."""

    model_config = ConfigDict(validate_assignment=True)


class Variant(_Outcome):
    """One way of storing the images."""

    write: dict[str, Any] | None
    """The keywords of `loaders.write` that are in effect. The source as it is has None."""
    dataset_bytes: Estimate | None = None
    write_images_per_s: Positive | None = None
    storage_images_per_s: Positive | None = None
    """The rate of cold reads alone, many at once."""
    read_latency_s: Positive | None = None
    """The time of one cold read, with no other under way."""
    fidelity: Fidelity | None = None
    error: Text | None = None

    @property
    def settings(self) -> WriteSettings | None:
        """`write` as typed settings. None is the source as it is."""
        return None if self.write is None else WriteSettings(**self.write)

    @property
    def name(self) -> str:
        return variant_name(self.write)


def variant_name(write: dict[str, Any] | None) -> str:
    """Names a variant by its `write`, such as "jpg q90 short 320"."""
    return "unconverted" if write is None else short_name(write)


class Candidate(Result):
    """A configuration to time: one variant, loaded in one way."""

    variant: int
    load: dict[str, Any]
    """The keywords of `loaders.Loader`."""
    baseline: Text | None = None
    """The name of the other loader, if this is not ours."""
    prefetch_factor: Count | None = None
    """That of a DataLoader. None is torch's default."""

    @property
    def is_users(self) -> bool:
        """Whether it is the user's own loader, as it is or with other arguments."""
        return self.baseline in (USERS_LOADER, USERS_RETUNED)

    @property
    def family(self) -> tuple[Any, ...]:
        """Is the same for candidates that differ only in their workers."""
        by_workers = (
            ("num_workers", "read_concurrency") if self.has_usual_readers else ("num_workers",)
        )
        others = sorted(item for item in self.load.items() if item[0] not in by_workers)
        return self.variant, self.is_users or self.baseline, self.prefetch_factor, *others

    @property
    def has_usual_readers(self) -> bool:
        return self.load.get("read_concurrency") == default_readers(self.num_workers)

    @property
    def settings(self) -> LoadSettings:
        """`load` as typed settings. `StudyResult.load_settings` adds the study's transforms."""
        return LoadSettings(**self.load)

    @property
    def num_workers(self) -> int:
        """The number of workers, which a candidate never leaves to the Loader's default."""
        return int(self.load["num_workers"])

    @property
    def batch_size(self) -> int:
        return int(self.load["batch_size"])


class Timing(Result):
    """What one trial measured."""

    images: Count
    seconds: Positive
    batch_size: int = 0
    """The batch size used. It is below the candidate's if a prefetch queue of that size would have
    taken too much time, or too many samples."""
    cpu_s: float = 0
    stall_s: dict[Cause, float] = {}
    """The waiting by cause. Only its shares are used, since it need not add up to `seconds`."""
    cache_verified: bool = False
    startup_s: float = 0
    """What it takes a DataLoader to start its workers, which is not in `seconds`."""
    pass_images_per_s: list[Positive] = []
    """The rate in each of its passes. Other trials of its group ran theirs in between."""

    @property
    def images_per_s(self) -> float:
        return self.images / self.seconds


class Trial(_Outcome):
    """One attempt to time a candidate, with its timing or its error."""

    candidate: int
    phase: Phase
    round: int
    cache: Cache
    group: int | None = None
    """Is the same for trials whose passes alternated. The first release ran them one by one."""
    timing: Timing | None = None
    error: Text | None = None
    others_cpu_share: float = 0
    """The share of the cores that other programs took while its group ran."""

    @property
    def drift_key(self) -> int | tuple[str, int]:
        """Trials with the same key met the machine in the same state."""
        return (self.phase, self.round) if self.group is None else self.group


class Recipe(Result):
    """What the trainer asks of the loader, as in loader.toml."""

    transforms: list[dict[str, Any]]
    val_transforms: list[dict[str, Any]] | None = None
    """The validation transforms that the user gave."""
    derived_val_transforms: list[dict[str, Any]] | None = None
    """Those derived from the training transforms instead. The first release did not keep them."""
    random_val_steps: list[Text] = []
    """The names of the validation transforms that are random."""
    output_bytes: int
    """The size of one transformed image."""
    is_assumed: bool
    """Whether the transforms are the default, since the user gave none."""
    python_size: tuple[Count, Count] | None = None
    """The height and width of the stand-in crop, if a Python function sizes the images first."""


class Budget(Result):
    """What a sweep may spend."""

    time_s: Positive | None
    scratch_bytes: Positive
    rounds: Count
    window_s: Positive
    aim_s: Positive | None = None
    """Rounds that only add precision are left out to end by this time. None stands for `time_s`."""


class StudyResult(Document):
    """A study's plan and its trials. Candidates and variants are named by their list positions."""

    kind: Literal["study"] = "study"
    seed: int
    ranks: Count
    goal: Goal
    budget: Budget
    recipe: Recipe
    survey: Survey
    scratch: Storage
    variants: list[Variant]
    candidates: list[Candidate]
    present: PresentLoader | None = None
    """The user's DataLoader, if the sweep was given one."""
    trials: list[Trial] = []
    accuracy: list[Accuracy] = []
    """The latest accuracy check of each way of storing that has had one."""
    finalists: list[int] | None = None
    winner: int | None = None
    status: Literal["unfinished", "out of time", "finished"] = "unfinished"
    elapsed_s: float = 0
    expected_s: float = 0
    expected_scratch_bytes: float = 0
    notes: list[Text] = []
    public_notes: list[Text] = []
    """Those of the notes that name nothing of the user's, and so may be in a private report."""
    data_change: str | None = Field(default=None, exclude=True)
    """How the data now differs from the survey, if that was found. It is not saved."""
    early_images_per_s: dict[int, float] = Field(default={}, exclude=True)
    """The warm rate so far of each candidate, while a sweep runs. It is not saved."""

    @property
    def source_variant(self) -> Variant:
        """The variant that is the source as it is."""
        return self.variants[SOURCE_VARIANT]

    def add_public_note(self, note: str) -> None:
        """Adds a note that names nothing of the user's, unless it is there already."""
        if note not in self.notes:
            self.notes.append(note)
            self.public_notes.append(note)

    @model_validator(mode="after")
    def _drop_fidelity_of_single_pixels(self) -> Self:
        """Drops the wrong figures of a study from the first release.

        That release compared crops of 1 x 1 pixel if a Python function gave a tensor.
        """
        if self.recipe.python_size == (1, 1):
            self.recipe.python_size = USUAL_CROP, USUAL_CROP
            for variant in self.variants:
                if variant.write and variant.write.keys() & {"jpeg_quality", *CAPS}:
                    variant.fidelity = None
            self.add_public_note(
                "An earlier release measured this study's fidelity wrongly, so the figures for "
                "lossy storage are left out. Run the sweep again to get them."
            )
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        """Checks that every number names something, and that the settings and transforms load."""
        if any(not 0 <= candidate.variant < len(self.variants) for candidate in self.candidates):
            raise ValueError("a candidate has no variant")
        named = [
            *(trial.candidate for trial in self.trials),
            *(self.finalists or []),
            self.winner or 0,
        ]
        if any(not 0 <= number < len(self.candidates) for number in named):
            raise ValueError("a trial has no candidate")
        for variant in self.variants:
            config.with_overrides(WriteSettings(), variant.write or {})
        for candidate in self.candidates:
            self.load_settings(candidate.load)
        introspection.from_json(self.recipe.derived_val_transforms or [])
        self.val_transforms()
        return self

    def place_of(self, variant: int) -> Storage | None:
        """Returns the storage that a variant's files were read from."""
        return self.survey.place if variant == SOURCE_VARIANT else self.scratch

    def val_transforms(self) -> Any:
        """Returns the validation transforms: the user's, or else derived ones."""
        for described in (self.recipe.val_transforms, self.recipe.derived_val_transforms):
            if described is not None:
                return introspection.from_json(described)
        return config.for_validation(self.load_settings({})).transforms

    def load_settings(self, load: dict[str, Any]) -> LoadSettings:
        """Returns a candidate's or a row's `load` as settings, with the study's transforms."""
        transforms = introspection.from_json(self.recipe.transforms)
        return config.with_overrides(LoadSettings(transforms=transforms), load)
