"""Panel 4: the original beside the stored image, as the model sees them."""

import base64
import io
from typing import Any

import ipywidgets as w
from PIL import Image, ImageChops

from loaders.settings import WriteSettings
from workbench.measuring.data.survey import open_studied, upright_image
from workbench.measuring.quality.fidelity import fidelity_transforms, mean_squared_error
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.measuring.quality.preview import preview
from workbench.results.study import StudyResult, psnr_db
from workbench.results.units import bytes_text, psnr_text
from workbench.views import pages, words
from workbench.widgets.panel import LABEL_WIDTH, Panel, row
from workbench.widgets.state import State

_AMPLIFIED, _NO_CAP = 8, 1024
_CAPS = {"shorter side": "max_short_side", "longer side": "max_resolution"}


class QualityPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        look: dict[str, Any] = {"style": LABEL_WIDTH, "layout": {"width": "410px"}}
        self._number = w.IntSlider(1, min=1, max=1, description="Image", **look)
        self._zoom = w.SelectionSlider(
            options=[(f"{n}x", n) for n in (1, 2, 4, 8)], description="Zoom", **look
        )
        self._quality = w.IntSlider(90, min=1, max=100, description="JPEG quality", **look)
        self._side = w.IntSlider(320, min=1, max=_NO_CAP, description="Cap, px", **look)
        self._mode = w.ToggleButtons(
            options=["jpg", "raw"],
            description="Stored as",
            style=LABEL_WIDTH | {"button_width": "84px"},
            layout={"width": "410px"},
        )
        self._cap = w.ToggleButtons(
            options=_CAPS, description="Cap on", style=LABEL_WIDTH | {"button_width": "110px"}
        )
        self._pictures = w.HTML()
        self._storing = [self._quality, self._side, self._mode, self._cap]
        self._followed: object = None
        self._opened: tuple[int, Image.Image] | None = None
        self._is_following = False
        self.lay_out(row(self._number, self._zoom, *self._storing), self._pictures)
        self.follow([self._number, self._zoom, *self._storing], self._on_change)

    def draw(self) -> None:
        state, view = self.state, self.state.view()
        study = state.study or state.planned
        if self._is_following or study is None:
            return
        chosen = view.chosen if view else None
        self._is_following = True  # Setting the controls must not draw again for each.
        try:
            self._follow_choice(
                study._result, chosen and (chosen.write or {"write_mode": "original"})
            )
            self._number.max = max(
                len(
                    study._result.survey.good_indices
                    if state.has_data
                    else chosen.fidelity.worst
                    if chosen and chosen.fidelity
                    else []
                ),
                1,
            )
        finally:
            self._is_following = False
        for control in self._storing:
            control.disabled = not state.has_data
        self._quality.disabled |= self._mode.value == "raw"
        if state.has_data:
            self._draw_from_data(study._result)
        elif chosen and chosen.fidelity and chosen.fidelity.worst:
            pair = chosen.fidelity.worst[self._number.value - 1]
            original, stored = (
                Image.open(io.BytesIO(base64.b64decode(p)), formats=["WEBP"])
                for p in (pair.original, pair.stored)
            )
            note = (
                "The images are not on this machine. These are the worst crops that the study kept."
            )
            self._show(original, stored, pair.name, words.storage_label(chosen.write), note)
        else:
            note = "The images are not on this machine, and the study kept no crop of this."
            self._pictures.value = pages.part("message")(note, "note")

    def _follow_choice(self, study: StudyResult, write: dict[str, Any] | None) -> None:
        self._side.max = max([_NO_CAP, *map(max, study.survey.sizes)])
        if write and write != self._followed:
            self._followed = write
            self._mode.value = "jpg" if "jpeg_quality" in write else "raw"  # Or as exact as raw.
            self._quality.value = write.get("jpeg_quality", self._quality.value)
            self._cap.value = "max_resolution" if "max_resolution" in write else "max_short_side"
            self._side.value = write.get(self._cap.value, self._side.max)

    def _draw_from_data(self, study: StudyResult) -> None:
        source, survey = open_studied(self.state.source, study.survey), study.survey
        index = sorted(survey.good_indices)[self._number.value - 1]
        if self._opened is None or self._opened[0] != index:
            source.hold(survey.good_indices)
            self._opened = index, upright_image(source, index)
        image, cap = self._opened[1], {self._cap.value: self._side.value}
        settings = WriteSettings(self._mode.value, jpeg_quality=self._quality.value, **cap)
        seen = preview(image, index, fidelity_transforms(study)[0], settings)
        sizes = dict(zip(survey.indices, survey.source_bytes, strict=False))
        before = f"{image.width} x {image.height}" + (
            f", {bytes_text(sizes[index])}" if sizes else ""
        )
        after = "{1} x {0}, ".format(*seen.stored_size) + bytes_text(seen.stored_bytes)
        note = (
            f"{source.name(index)}, in a training crop."
            + " The stored image is upscaled for it." * seen.is_upscaled
        )
        self._show(seen.original, seen.stored, before, after, note)

    def _show(
        self, original: Image.Image, stored: Image.Image, before: str, after: str, note: str
    ) -> None:
        difference = ImageChops.difference(original, stored).point(
            lambda n: min(n * _AMPLIFIED, 255)
        )
        psnr = psnr_text(psnr_db(mean_squared_error(original, stored)))
        left, top = (int(side * (1 - 1 / self._zoom.value) / 2) for side in original.size)
        box = (left, top, original.width - left, original.height - top)
        captions = (f"Original: {before}", f"Stored: {after}", f"Difference x {_AMPLIFIED}: {psnr}")
        pictures = [to_base64_webp(image.crop(box)) for image in (original, stored, difference)]
        self._pictures.value = pages.part("side_by_side")(
            zip(pictures, captions, strict=True), note
        )
