"""Panel 6: leaving with a report, a config and the converted data."""

from pathlib import Path

import ipywidgets as w

from loaders.storage import as_path
from workbench.api.converting import convert_splits
from workbench.api.saving import write_config
from workbench.measuring.trials.process import StoppedError
from workbench.views import pages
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
        config = self._path("loader.toml")
        kept = write_config(config, chosen._view.loader_toml())
        edited = f" The earlier config may hold edits, so it is kept as {kept}." if kept else ""
        self.say(f"Wrote {config} and {report}.{edited}")

    def _write_data(self) -> None:
        self.state.reopen()
        try:
            config, summaries, kept = convert_splits(
                self.state.recommendation(),
                self.state.source,
                as_path("The folder", self._folder.value),
                lambda split: self._progress.counting(f"Writing {split}"),
            )
        except StoppedError:
            self.say("Stopped. The files in the folder are as they were.")
            return
        lines = [f"Wrote {config}."]
        for summary in summaries:
            lines += [str(summary), *(f"Skipped {name}: {why}." for name, why in summary.skipped)]
        if kept:
            names = ", ".join(path.name for path in kept)
            lines.append(f"The earlier files are kept as {names}. They can be deleted.")
        self.say("\n".join(lines))
