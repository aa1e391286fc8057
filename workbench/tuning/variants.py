"""The trial files: the sample in each way of storing, with its size, fidelity and read speed."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from loaders import LoaderError, write
from loaders.sources import FileReader, Reader, RecordReader, Subset
from loaders.storage import Location
from workbench.measuring.quality.fidelity import FidelityMeter, fidelity_transforms
from workbench.measuring.trials import timing
from workbench.measuring.trials.process import TrialError, TrialProcess
from workbench.results.base import Estimate
from workbench.results.study import SOURCE_VARIANT, StudyResult, Variant
from workbench.tuning.jobs import SweepInputs
from workbench.tuning.statistics import estimate_total


class TrialFiles:
    """Writes a study's variants, and fills in their figures. `check_stop` may raise to end it."""

    def __init__(
        self, study: StudyResult, inputs: SweepInputs, check_stop: Callable[..., None]
    ) -> None:
        self._study = study
        self._inputs = inputs
        self._check_stop = check_stop
        self._free_bytes = study.budget.scratch_bytes
        self.readers: dict[int, Reader] = {}
        """The sample as each variant stores it, by the variant's number."""

    def write(self, folder: Location) -> Iterator[str]:
        """Writes every variant. Before each step, and at the end, it yields a few words."""
        study = self._study
        source = self._inputs.source
        indices = study.survey.good_indices
        yield "cropping the originals"
        source.hold(indices)
        model = None if study.survey.raster_dtype else self._inputs.model  # It takes no preview.
        meter = FidelityMeter(source, indices, *fidelity_transforms(study), model)
        self._measure_source(meter)
        for number, variant in enumerate(study.variants):
            if number != SOURCE_VARIANT:
                self._check_stop()
                yield f"writing the sample, {number} of {len(study.variants) - 1}"
                try:
                    self.readers[number] = self._write(variant, folder / f"{number}.records", meter)
                    variant.error = None
                except _NotWrittenError as error:
                    variant.error = str(error)
        yield "the sample is written"

    def _write(self, variant: Variant, path: Location, meter: FidelityMeter) -> Reader:
        settings = variant.settings
        assert settings
        indices = self._study.survey.good_indices
        try:
            summary = write(
                self._inputs.source,
                path,
                indices=indices,
                progress=self._check_stop,
                **vars(settings),
            )
        except LoaderError as error:
            raise _NotWrittenError(error) from error
        if summary.size_bytes > self._free_bytes:
            path.unlink()
            raise _NotWrittenError("Its trial file does not fit in the scratch budget.")
        self._free_bytes -= summary.size_bytes
        reader = RecordReader(path)
        variant.write_images_per_s = summary.samples / summary.elapsed_s
        variant.dataset_bytes = self._forecast_bytes(reader, summary.size_bytes)
        if variant.fidelity is None:
            is_copy = settings.write_mode == "original" or self._study.survey.raster_dtype
            variant.fidelity = meter.of_originals() if is_copy else meter.of(reader)
        return reader

    def _measure_source(self, meter: FidelityMeter) -> None:
        """Fills in the variant that is the unconverted source."""
        source = self._inputs.source
        survey = self._study.survey
        variant = self._study.source_variant
        if variant.fidelity is None:
            variant.fidelity = meter.of_originals()
        mean_bytes = survey.mean_source_bytes
        if isinstance(source, Reader) and mean_bytes:
            self.readers[SOURCE_VARIANT] = _sample_of(source, np.array(survey.good_indices))
            variant.dataset_bytes = Estimate(
                value=mean_bytes.value * len(source),
                low=mean_bytes.low * len(source),
                high=mean_bytes.high * len(source),
            )

    def _forecast_bytes(self, reader: Reader, file_bytes: int) -> Estimate:
        """Forecasts the size of the whole dataset from a trial file."""
        survey = self._study.survey
        sizes = reader.sample_bytes(np.arange(len(reader)))
        # The index grows with the samples. The class names, which come last, do not.
        index_bytes = (file_bytes - sizes.sum() - len(str(reader.classes))) / len(reader)
        by_index = dict(zip(survey.good_indices, sizes + index_bytes, strict=True))
        return estimate_total(survey, [by_index.get(index, 0) for index in survey.indices])

    def probe_storage(self, process: TrialProcess) -> None:
        """Finds each local variant's read rate and latency, without decoding.

        A read takes a fixed time, and its bytes over the bandwidth. So of the trial files, which
        share a storage, only the smallest and the largest are probed, and the rest lie between.
        """
        variants = self._study.variants
        local = [number for number, reader in self.readers.items() if not reader.is_remote]
        sizes = {n: size.value for n in local if (size := variants[n].dataset_bytes)}
        written = sorted(sizes.keys() - {SOURCE_VARIANT}, key=sizes.__getitem__)
        for number in {SOURCE_VARIANT, *written[:1], *written[-1:]} & sizes.keys():
            if variants[number].storage_images_per_s is None:
                with contextlib.suppress(TrialError):
                    window_s = self._study.budget.window_s / 2
                    alone, many = process.call(timing.time_storage, self.readers[number], window_s)
                    variants[number].read_latency_s = alone.latency_s
                    variants[number].storage_images_per_s = many.images_per_s

        probed = [
            (sizes[number], 1 / variant.storage_images_per_s, variant.read_latency_s)
            for number in written
            if (variant := variants[number]).storage_images_per_s and variant.read_latency_s
        ]
        for number in written if probed else ():
            known_sizes, images_s, latencies_s = np.array(probed).T
            variant = variants[number]
            variant.storage_images_per_s = 1 / np.interp(sizes[number], known_sizes, images_s)
            variant.read_latency_s = np.interp(sizes[number], known_sizes, latencies_s)


class _NotWrittenError(Exception):
    """One variant failed, and the study goes on."""


def _sample_of(source: Reader, indices: np.ndarray) -> Reader:
    """Makes a reader of the sample that is quick to send to the trial process.

    A Subset would take the names of all of the source's files along.
    """
    return source.take(indices) if isinstance(source, FileReader) else Subset(source, indices)
