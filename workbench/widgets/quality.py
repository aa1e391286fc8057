"""Panel 4: the original beside the stored image, as the model sees them."""

import base64
import io
from typing import Any

import ipywidgets as w
from PIL import Image, ImageChops

from loaders.settings import JPEG_SUBSAMPLINGS, WRITE_KNOBS, WriteSettings
from workbench.api.accuracy import shortlist
from workbench.measuring.data.survey import open_studied, upright_image
from workbench.measuring.quality.fidelity import fidelity_transforms, mean_squared_error
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.measuring.quality.preview import preview
from workbench.results.study import CropPair, StudyResult, psnr_db, variant_name
from workbench.results.units import bytes_text, psnr_text
from workbench.tuning.forecast import Row
from workbench.views import pages
from workbench.widgets.panel import LABEL_WIDTH, Panel, ProgressBar, message_html, row
from workbench.widgets.state import State

_DIFFERENCE_GAIN = 8
_FIRST_CAP_PX = 320
_MIN_TOP_CAP_PX = 1024
"""The cap slider reaches this, or the longest side in the sample, so its end means no cap."""
_CAPS = {"shorter side": "max_short_side", "longer side": "max_resolution"}
_QUALITY = WRITE_KNOBS["jpeg_quality"]
_SUBSAMPLING = WRITE_KNOBS["jpeg_subsampling"]


class QualityPanel(Panel):
    """Shows one crop before and after storing. The controls start from the chosen settings."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        look: dict[str, Any] = {"style": LABEL_WIDTH, "layout": {"width": "410px"}}
        self._number = w.IntSlider(1, min=1, max=1, description="Image", **look)
        self._zoom = w.SelectionSlider(
            options=[(f"{n}x", n) for n in (1, 2, 4, 8)], description="Zoom", **look
        )
        self._quality = w.IntSlider(
            _QUALITY.default, min=1, max=100, description=_QUALITY.label, **look
        )
        self._side = w.IntSlider(
            _FIRST_CAP_PX, min=1, max=_MIN_TOP_CAP_PX, description="Cap, px", **look
        )
        self._mode = w.ToggleButtons(
            options=["jpg", "raw"],
            description="Stored as",
            style=LABEL_WIDTH | {"button_width": "84px"},
            layout={"width": "410px"},
        )
        self._cap = w.ToggleButtons(
            options=_CAPS, description="Cap on", style=LABEL_WIDTH | {"button_width": "110px"}
        )
        self._subsampling = w.ToggleButtons(
            options=JPEG_SUBSAMPLINGS,
            description=_SUBSAMPLING.label,
            style=LABEL_WIDTH | {"button_width": "64px"},
        )
        self._pictures = w.HTML()
        self._storage_controls = [
            self._quality,
            self._side,
            self._mode,
            self._cap,
            self._subsampling,
        ]
        self._copied_settings: WriteSettings | None = None
        """The chosen settings that the controls were last set to. The user's edits since stay."""
        self._opened: tuple[int, Image.Image] | None = None
        """The index and the pixels of the image in view."""
        self._is_setting_controls = False
        controls = [self._number, self._zoom, *self._storage_controls]
        self._accuracy = w.HTML()
        self._progress = ProgressBar(state)
        self._check = self.button(
            "Check accuracy", lambda: self.start(self._check_accuracy), icon="check"
        )
        self._stop = self.button("Stop", state.request_stop, icon="stop")
        checking = row(self._check, self._stop, self._progress)
        self.lay_out(row(*controls), self._pictures, checking, self._accuracy)
        self.on_edit(controls, self.redraw)

    def draw(self) -> None:
        state = self.state
        study = state.study or state.planned
        if self._is_setting_controls or study is None:
            return
        summary = state.summary()
        chosen = summary.chosen if summary else None
        kept_crops = chosen.fidelity.worst if chosen and chosen.fidelity else []
        result = study.internal_result
        images = len(result.survey.good_indices) if state.has_data else len(kept_crops)
        self._set_controls(result, chosen, images)
        self._check.disabled = state.is_busy or not (state.has_data and chosen)
        self._stop.layout.display = None if state.is_busy else "none"
        self._accuracy.value = pages.part("accuracy")(result.accuracy)
        if state.has_data:
            self._draw_from_data(result)
        elif chosen and kept_crops:
            self._draw_kept_crop(kept_crops[self._number.value - 1], chosen)
        else:
            note = "The images are not on this machine, and the study kept no crop of this."
            self._pictures.value = message_html(note)

    def _check_accuracy(self) -> None:
        state = self.state
        summary = state.summary()
        assert state.study
        assert summary
        state.study.check_accuracy(
            state.options.get("model"),
            storage=shortlist(summary),
            source=state.source,
            progress=self._progress.sample_counter("Images seen"),
        )

    def _set_controls(self, study: StudyResult, chosen: Row | None, images: int) -> None:
        self._is_setting_controls = True  # Otherwise each new value would draw again.
        try:
            self._number.max = max(images, 1)
            self._side.max = max([_MIN_TOP_CAP_PX, *map(max, study.survey.sizes)])
            if chosen:
                self._copy_settings(chosen.write_settings or WriteSettings(write_mode="original"))
        finally:
            self._is_setting_controls = False
        for control in self._storage_controls:
            control.disabled = not self.state.has_data
        if self._mode.value not in _QUALITY.modes:
            self._quality.disabled = True
            self._subsampling.disabled = True

    def _copy_settings(self, settings: WriteSettings) -> None:
        """Sets the controls to the chosen settings, if the choice is a new one."""
        if settings == self._copied_settings:
            return
        self._copied_settings = settings
        if settings.write_mode in _QUALITY.modes:
            self._mode.value = "jpg"
            self._quality.value = settings.jpeg_quality
            self._subsampling.value = settings.jpeg_subsampling
        else:
            self._mode.value = "raw"  # The original bytes are as exact as raw pixels.
        self._cap.value = "max_resolution" if settings.max_resolution else "max_short_side"
        self._side.value = settings.max_resolution or settings.max_short_side or self._side.max

    def _draw_from_data(self, study: StudyResult) -> None:
        """Stores one image of the sample as the controls say, and shows a training crop of it."""
        survey = study.survey
        source = open_studied(self.state.source, survey)
        index = sorted(survey.good_indices)[self._number.value - 1]
        if self._opened is None or self._opened[0] != index:
            source.hold(survey.good_indices)
            self._opened = (index, upright_image(source, index))
        image = self._opened[1]
        cap = {self._cap.value: self._side.value}
        settings = WriteSettings(
            self._mode.value,
            jpeg_quality=self._quality.value,
            jpeg_subsampling=self._subsampling.value,
            **cap,
        )
        crops = preview(image, index, fidelity_transforms(study)[0], settings)

        before = f"{image.width} x {image.height}"
        if survey.source_bytes:
            before += f", {bytes_text(survey.source_bytes[survey.indices.index(index)])}"
        height, width = crops.stored_size
        after = f"{width} x {height}, {bytes_text(crops.stored_bytes)}"
        note = f"{source.name(index)}, in a training crop."
        if crops.is_upscaled:
            note += " The stored image is upscaled for it."
        self._show(crops.original, crops.stored, before=before, after=after, note=note)

    def _draw_kept_crop(self, pair: CropPair, chosen: Row) -> None:
        note = "The images are not on this machine. These are the worst crops that the study kept."
        self._show(
            _from_base64_webp(pair.original),
            _from_base64_webp(pair.stored),
            before=pair.name,
            after=variant_name(chosen.write),
            note=note,
        )

    def _show(
        self, original: Image.Image, stored: Image.Image, *, before: str, after: str, note: str
    ) -> None:
        """Shows both crops and their difference, zoomed in on the centre."""
        difference = ImageChops.difference(original, stored).point(
            lambda level: min(level * _DIFFERENCE_GAIN, 255)
        )
        psnr = psnr_text(psnr_db(mean_squared_error(original, stored)))
        hidden_share = 1 - 1 / self._zoom.value
        left, top = (int(side * hidden_share / 2) for side in original.size)
        box = (left, top, original.width - left, original.height - top)
        pictures = [to_base64_webp(image.crop(box)) for image in (original, stored, difference)]
        captions = [
            f"Original: {before}",
            f"Stored: {after}",
            f"Difference x {_DIFFERENCE_GAIN}: {psnr}",
        ]
        captioned = zip(pictures, captions, strict=True)
        self._pictures.value = pages.part("side_by_side")(captioned, note)


def _from_base64_webp(picture: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(picture)), formats=["WEBP"])
