"""What a Loader hands to each of its epochs."""

import ctypes
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loaders.devices.transfer import Uploader
from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.batches.memory import MemoryPools
from loaders.loading.engine.reuse import IdleEngines
from loaders.loading.engine.threads import Engine
from loaders.loading.kept_indexes import KeptIndexes
from loaders.loading.order.ranks import Share
from loaders.loading.order.sampling import Sampling
from loaders.records.base import Reader
from loaders.settings import LoadSettings
from loaders.transforms.compiler.plan import Plan
from loaders.transforms.compiler.program import Program


class Column(NamedTuple):
    """One view of one field that the engine reads for every sample."""

    field: str
    view: int
    plan: Plan | None
    """What the workers do to it. Without a plan, its bytes are only read."""


@dataclass(frozen=True, kw_only=True)
class EpochPlan:
    """All that an epoch needs. Later changes to the Loader do not affect an epoch under way."""

    settings: LoadSettings
    reader: Reader
    field_names: tuple[str, ...]
    """The entries of a batch, in order."""
    sampling: Sampling
    share: Share
    has_other_ranks: bool
    """Whether other processes take a step for each batch, even if a sampler does the sharing."""
    programs: tuple[Program, ...]
    """One for each bucket, or else a single one."""
    front_end: FrontEnd | None
    num_workers: int
    read_concurrency: int
    batches_ahead: int
    """How many batches are prepared meanwhile. Without workers, nothing can run ahead."""
    idle_engines: IdleEngines
    turbojpeg: ctypes.CDLL | None
    kept_indexes: KeptIndexes
    uploader: Uploader | None
    """It is None if the batches stay on the CPU."""
    memory: MemoryPools
    stage_to: Path | None
    stage_bytes: float | None

    @property
    def program(self) -> Program:
        """The first program. The others differ from it only in their sizes."""
        return self.programs[0]

    @property
    def calls_python_per_batch(self) -> bool:
        """Whether finishing a batch runs functions of the user's."""
        return bool(self.program.field_functions or self.settings.collate_fn)

    @property
    def decodes_on_gpu(self) -> bool:
        return self.settings.decode == "gpu"

    @property
    def skips_bad_samples(self) -> bool:
        return self.settings.on_error == "skip"

    def new_engine(self, key: int, slots: int, workers: int) -> Engine:
        """Makes an engine whose random draws follow from `key`. It starts no thread."""
        return Engine(
            slots=slots,
            readers=self.read_concurrency,
            workers=workers,
            key=key,
            library=self.turbojpeg,
            index_cache=self.kept_indexes,
            os_cache=self.settings.os_cache,
        )

    @functools.cached_property
    def blob_fields(self) -> list[str]:
        """The fields of a batch that are read from storage. The rest are looked up in the index."""
        return [name for name in self.reader.blobs if name in self.field_names]

    @functools.cached_property
    def columns(self) -> list[list[Column]]:
        """By bucket, the views of each blob field. Those of one field follow one another."""
        return [
            [
                Column(name, view, plan)
                for name in self.blob_fields
                for view, plan in enumerate(program.plans.get(name) or [None])
            ]
            for program in self.programs
        ]
