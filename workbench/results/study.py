"""A tuning study: what was asked, and every raw timing, failed trials included."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from loaders import Dataset, config
from loaders.settings import LoadSettings, WriteSettings
from loaders.sources.options import SourceOptions
from loaders.transforms import chains
from workbench.results.base import Cache, Cause, Count, Document, Place, Positive, Result, Text

Picture = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]
"""A WebP image in base 64."""
Phase = Literal["screen", "final", "confirm"]
DEFAULT_MIN_PSNR_DB = 33.0
"""docs/tuning.md has the measurement that this comes from."""


class Estimate(Result):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Goal(Result):
    demand: Positive | None = None
    max_bytes: Positive | None = None
    min_psnr_db: float = DEFAULT_MIN_PSNR_DB


class Thumbnail(Result):
    name: Text
    picture: Picture


class Opening(Result):
    """The arguments of the Dataset that a source is."""

    path: Text
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        SourceOptions.of(self.options)
        return self

    def open(self) -> Any:
        return Dataset(self.path, **self.options) if self.options else self.path


class Survey(Result):
    """The source, and the sample of it that stands for the whole."""

    name: Text
    place: Place | None
    samples: Count
    is_loadable: bool
    """Whether the Loader can read it without conversion."""
    class_counts: dict[Text, int] = {}
    origin: Opening | None = None
    """None if it is a Python object."""
    validation: Opening | None = None
    ignored: dict[Text, int] = {}
    indices: list[int]
    """In order of file size, where that is known."""
    source_bytes: list[int] = []
    mean_source_bytes: Estimate | None = None
    """Over the whole source."""
    sizes: list[tuple[int, int]] = []
    formats: dict[str, int] = {}
    channels: int = 3
    problems: dict[int, tuple[Text, Text]] = {}
    """By index, the name of each sampled image that cannot be read, and the reason."""
    thumbnails: list[Thumbnail] = []

    @property
    def good_indices(self) -> list[int]:
        """In steps of the golden ratio, so that any run of them spans all file sizes."""
        order = sorted(range(len(self.indices)), key=lambda n: n * 0.6180339887 % 1)
        return [self.indices[n] for n in order if self.indices[n] not in self.problems]


class CropPair(Result):
    name: Text
    mean_squared_error: float
    original: Picture
    stored: Picture


class Fidelity(Result):
    """What the model would see, against the same crops of the originals."""

    crops: int
    mean_squared_error: float
    ssim: float
    upscaled_share: float
    top1_agreement: float | None = None
    worst: list[CropPair] = []


def psnr_db(mean_squared_error: float) -> float:
    return 10 * math.log10(255**2 / mean_squared_error) if mean_squared_error > 0 else math.inf


class _Outcome(Result):
    """Filled in as the sweep runs. Whatever is assigned must be fit to save, errors included."""

    model_config = ConfigDict(validate_assignment=True)


class Variant(_Outcome):
    """One way of storing the images."""

    write: dict[str, Any] | None
    """None is the source as it is."""
    dataset_bytes: Estimate | None = None
    write_images_per_s: Positive | None = None
    storage_images_per_s: Positive | None = None
    """Cold reads alone, many at once."""
    fidelity: Fidelity | None = None
    error: Text | None = None


class Candidate(Result):
    variant: int
    load: dict[str, Any]
    baseline: Text | None = None
    """The name of the other loader, if this is not ours."""


class Timing(Result):
    images: Count
    seconds: Positive
    batch_size: int = 0
    """Smaller than the candidate's where five of its prefetch queues would not fit the trial."""
    cpu_s: float = 0
    stall_s: dict[Cause, float] = {}
    cache_verified: bool = False

    @property
    def images_per_s(self) -> float:
        return self.images / self.seconds


class Trial(_Outcome):
    candidate: int
    phase: Phase
    round: int
    cache: Cache
    timing: Timing | None = None
    error: Text | None = None


class Recipe(Result):
    """What the trainer asks of the loader, as in loader.toml."""

    transforms: list[dict[str, Any]]
    val_transforms: list[dict[str, Any]] | None = None
    output_bytes: int
    """Of one image."""
    is_assumed: bool
    python_size: tuple[Count, Count] | None = None
    """The output's height and width, if only Python functions bring the images to it."""


class Budget(Result):
    time_s: Positive | None
    scratch_bytes: Positive
    rounds: Count
    window_s: Positive


class StudyResult(Document):
    kind: Literal["study"] = "study"
    seed: int
    ranks: Count
    goal: Goal
    budget: Budget
    recipe: Recipe
    survey: Survey
    scratch: Place
    variants: list[Variant]
    candidates: list[Candidate]
    trials: list[Trial] = []
    finalists: list[int] | None = None
    winner: int | None = None
    status: Literal["unfinished", "out of time", "finished"] = "unfinished"
    elapsed_s: float = 0
    expected_s: float = 0
    expected_scratch_bytes: float = 0
    notes: list[Text] = []

    @model_validator(mode="after")
    def _check_references(self) -> Self:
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
            config.overridden(WriteSettings(), variant.write or {})
        for candidate in self.candidates:
            self.load_settings(candidate.load)
        chains.from_json(self.recipe.val_transforms or [])
        return self

    def load_settings(self, load: dict[str, Any]) -> LoadSettings:
        transforms = chains.from_json(self.recipe.transforms)
        return config.overridden(LoadSettings(transforms=transforms), load)
