"""Panel 6: leaving with a report, a config and the converted data."""

from pathlib import Path

import ipywidgets as w

from loaders.storage import as_path
from workbench.api.converting import convert_splits
from workbench.api.saving import CONFIG_NAME, REPORT_NAME, write_config
from workbench.measuring.trials.process import StoppedError
from workbench.views import pages
from workbench.widgets.panel import Panel, ProgressBar, row
from workbench.widgets.state import State


class ExportPanel(Panel):
    """Writes the report and the config of the choice, and converts the whole dataset."""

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
            "Export report and config",
            self._write_report_and_config,
            button_style="primary",
            icon="download",
        )
        self._convert = self.button(
            "Convert the full dataset", lambda: self.start(self._write_data), icon="database"
        )
        self._stop = self.button("Stop", state.request_stop, icon="stop")
        self._progress = ProgressBar(state)
        self._text = w.HTML()
        buttons = row(self._export, self._convert, self._stop, self._progress)
        self.lay_out(row(self._folder, self._private), buttons, self._text)
        self.on_edit([self._folder], self.redraw)

    def _out(self) -> Path:
        return as_path("The folder", self._folder.value)

    def draw(self) -> None:
        state = self.state
        summary = state.summary()
        chosen = summary.chosen if summary else None
        can_convert = state.has_data and chosen and chosen.write
        self._export.disabled = not chosen
        self._convert.disabled = state.is_busy or not can_convert
        self._stop.disabled = not state.is_busy
        if chosen:
            self._text.value = pages.part("export")(summary, str(self._out() / CONFIG_NAME))
        else:
            self._text.value = pages.part("nothing_yet")(summary)

    def _write_report_and_config(self) -> None:
        chosen = self.state.recommendation()
        with self.state.drawing_lock:
            report = chosen.report(self._out() / REPORT_NAME, private=self._private.value)
        config = self._out() / CONFIG_NAME
        # As `Recommendation.export`, but with the notice in the panel rather than as a warning.
        kept = write_config(config, chosen.internal_summary.loader_toml())
        message = f"Wrote {config} and {report}."
        if kept:
            message += f" The earlier config may hold edits, so it is kept as {kept}."
        self.say(message)

    def _write_data(self) -> None:
        self.state.reopen()
        try:
            converted = convert_splits(
                self.state.recommendation(),
                self.state.source,
                self._out(),
                lambda split: self._progress.sample_counter(f"Writing {split}"),
            )
        except StoppedError:
            self.say("Stopped. The files in the folder are as they were.")
            return
        lines = [f"Wrote {converted.config}."]
        for summary in converted.summaries:
            lines.append(str(summary))
            lines += [f"Skipped {name}: {why}." for name, why in summary.skipped]
        if converted.kept:
            names = ", ".join(path.name for path in converted.kept)
            lines.append(f"The earlier files are kept as {names}. They can be deleted.")
        self.say("\n".join(lines))
