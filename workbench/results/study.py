"""A tuning study: what was asked, and every raw timing, failed trials included."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from loaders import Dataset, config, introspection
from loaders.settings import LoadSettings, WriteSettings, short_name
from loaders.sources import SourceOptions
from workbench.results.base import Cache, Cause, Count, Document, Positive, Result, Storage, Text

Picture = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]
"""A WebP image in base 64."""
Phase = Literal["screen", "final", "confirm"]
USUAL_CROP = 224
SOURCE_VARIANT = 0
"""The number of the variant that is the source as it is, unconverted."""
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
    place: Storage | None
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
    digests: dict[str, str] = {}
    """Of parts of the data, to tell later whether it has changed."""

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
    variant: int
    load: dict[str, Any]
    baseline: Text | None = None
    """The name of the other loader, if this is not ours."""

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
    """As the user gave them."""
    derived_val_transforms: list[dict[str, Any]] | None = None
    """From running the training transforms, if the user gave none. The first release kept none."""
    random_val_steps: list[Text] = []
    """The names of the validation steps that are random."""
    output_bytes: int
    """Of one image."""
    is_assumed: bool
    python_size: tuple[Count, Count] | None = None
    """The height and width of the stand-in crop, if a Python function sizes the images first."""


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
    scratch: Storage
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
    public_notes: list[Text] = []
    """Those of the notes that name nothing of the user's, and so may be in a private report."""
    data_change: str | None = Field(default=None, exclude=True)
    """How the data now differs from the survey, if that was found. It is not saved."""

    @property
    def source_variant(self) -> Variant:
        """The variant that is the source as it is."""
        return self.variants[SOURCE_VARIANT]

    def add_public_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            self.public_notes.append(note)

    @model_validator(mode="after")
    def _drop_fidelity_of_single_pixels(self) -> Self:
        """The first release judged crops of 1 x 1 pixel if a Python function gave a tensor."""
        if self.recipe.python_size == (1, 1):
            self.recipe.python_size = USUAL_CROP, USUAL_CROP
            for variant in self.variants:
                write = variant.write
                if write and write.keys() & {"jpeg_quality", "max_resolution", "max_short_side"}:
                    variant.fidelity = None
            self.add_public_note(
                "An earlier release measured this study's fidelity wrongly, so the figures for "
                "lossy storage are left out. Run the sweep again to get them."
            )
        return self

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
            config.with_overrides(WriteSettings(), variant.write or {})
        for candidate in self.candidates:
            self.load_settings(candidate.load)
        introspection.from_json(self.recipe.derived_val_transforms or [])
        self.val_transforms()
        return self

    def place_of(self, variant: int) -> Storage | None:
        """Where a variant's files lay. The first is the source itself."""
        return self.scratch if variant else self.survey.place

    def val_transforms(self) -> Any:
        for described in (self.recipe.val_transforms, self.recipe.derived_val_transforms):
            if described is not None:
                return introspection.from_json(described)
        return config.for_validation(self.load_settings({})).transforms

    def load_settings(self, load: dict[str, Any]) -> LoadSettings:
        transforms = introspection.from_json(self.recipe.transforms)
        return config.with_overrides(LoadSettings(transforms=transforms), load)
