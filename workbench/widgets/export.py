"""Panel 6: leaving with a report, a config and the converted data."""

from pathlib import Path

import ipywidgets as w

from loaders.storage.files import as_path
from workbench.views import pages
from workbench.views.export import records_name
from workbench.widgets.panel import Panel, Progress, row
from workbench.widgets.state import State


class ExportPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._folder = w.Text(
            str(state.out),
            description="Folder",
            continuous_update=False,
            style={"description_width": "50px"},
        )
        self._private = w.Checkbox(
            description="Leave pictures and names out of the report",
            indent=False,
            layout={"width": "auto"},
        )
        self._export = self.button(
            "Export report and config", self._write_files, button_style="primary", icon="download"
        )
        self._convert = self.button(
            "Convert the full dataset", lambda: self.start(self._write_data), icon="database"
        )
        self._stop = self.button("Stop", state.stop.set, icon="stop")
        self._progress, self._text = Progress(state), w.HTML()
        buttons = row(self._export, self._convert, self._stop, self._progress)
        self.lay_out(row(self._folder, self._private), buttons, self._text)
        self.follow([self._folder], self._on_change)

    def _path(self, name: str) -> Path:
        return as_path("The folder", self._folder.value) / name

    def draw(self) -> None:
        state, view = self.state, self.state.view()
        chosen = view.chosen if view else None
        self._export.disabled = not chosen
        self._convert.disabled = state.is_measuring or not (
            state.has_data and chosen and chosen.write
        )
        self._stop.disabled = not state.is_measuring
        if chosen:
            self._text.value = pages.part("export")(view, str(self._path("loader.toml")))
        else:
            self._text.value = pages.part("nothing_yet")(view)

    def _write_files(self) -> None:
        chosen = self.state.recommendation()
        with self.state.lock:
            report = chosen.report(self._path("report.html"), private=self._private.value)
        self.say(f"Wrote {chosen.export(self._path('loader.toml'))} and {report}.")

    def _write_data(self) -> None:
        state, chosen = self.state, self.state.recommendation()
        assert state.study
        survey = state.study._result.survey
        sources = {"train": state.source, "val": survey.validation and survey.validation.open()}
        lines = [f"Wrote {chosen.export(self._path('loader.toml'))}."]
        for split, source in sources.items():
            if source is not None:
                progress = self._progress.counting(f"Writing {split}")
                path = self._path(records_name(survey, split))
                summary = chosen.convert(source, path, on_error="skip", progress=progress)
                lines += [
                    str(summary),
                    *(f"Skipped {name}: {why}." for name, why in summary.skipped),
                ]
                self.say("\n".join(lines))
