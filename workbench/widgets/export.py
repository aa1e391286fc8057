"""Export: leaving with a report, a config and the converted data."""

from typing import Any

from loaders.storage import as_path
from workbench.api.converting import convert_splits
from workbench.api.recommendation import Recommendation
from workbench.api.saving import CONFIG_NAME, REPORT_NAME, STUDY_NAME, write_config
from workbench.api.summaries import report_html
from workbench.measuring.trials.process import StoppedError
from workbench.views import tables, words
from workbench.views.summary import StudySummary
from workbench.widgets.exported import exported_by
from workbench.widgets.panel import Download, Message, Panel, action
from workbench.widgets.state import State

_TABLE_NAME = "configurations.csv"


class ExportPanel(Panel):
    """Saves or downloads the files of the choice, and converts the whole dataset."""

    name = "export"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._is_private = False
        self._converts = True

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        if view is None or view.chosen is None:
            return {}
        folder = self.state.export_folder
        return {
            "exported": exported_by(self.state, view),
            "downloads": (REPORT_NAME, CONFIG_NAME, _TABLE_NAME, STUDY_NAME),
            "is_private": self._is_private,
            "converts": self._converts,
            "snippet": view.snippet(str(folder / CONFIG_NAME), self._converts),
        }

    @action
    def enter_folder(self, text: str) -> None:
        with self.refusing("folder", text):
            self.state.export_folder = as_path("The folder", text.strip() or self.state.out)

    @action
    def set_private(self, is_on: bool) -> None:
        self._is_private = is_on

    @action
    def set_converts(self, is_on: bool) -> None:
        self._converts = is_on

    @action
    def download(self, name: str) -> Download:
        view = self.state.recommendation().internal_summary
        writers = {
            REPORT_NAME: lambda: report_html(view, self._is_private),
            CONFIG_NAME: lambda: view.loader_toml,
            _TABLE_NAME: lambda: tables.as_csv(tables.frame(view.study, view.rows)),
            STUDY_NAME: view.study.as_json,
        }
        return Download(name, writers[name]())

    @action
    def save(self) -> None:
        chosen = self.state.recommendation()
        folder = self.state.export_folder
        report = chosen.report(folder / REPORT_NAME, private=self._is_private)
        # As `Recommendation.export`, but with the notice in the panel rather than as a warning.
        kept = write_config(folder / CONFIG_NAME, chosen.internal_summary.loader_toml)
        text = f"Wrote {folder / CONFIG_NAME} and {report}, for {_name_of(chosen)}."
        if kept:
            text += f" The earlier config may hold edits, so it is kept as {kept}."
        self.message = Message(text)

    @action
    def convert(self) -> None:
        state = self.state
        chosen, folder = state.recommendation(), state.export_folder

        def write_data() -> None:
            state.reopen()
            try:
                converted = convert_splits(
                    chosen, state.source, folder, lambda split: state.jobs.counter(f"in {split}")
                )
            except StoppedError:
                self.message = Message("Stopped. The files in the folder are as they were.")
                return
            state.converted_to = folder
            lines = [f"Wrote {converted.config}, for {_name_of(chosen)}."]
            for summary in converted.summaries:
                lines.append(str(summary))
                lines += [f"Skipped {name}: {why}." for name, why in summary.skipped]
            if converted.kept:
                names = ", ".join(path.name for path in converted.kept)
                lines.append(f"The earlier files are kept as {names}. They can be deleted.")
            self.message = Message("\n".join(lines))

        self.start("Converting", write_data)


def _name_of(chosen: Recommendation) -> str:
    """A message names its choice, since it stays when another one is made."""
    view = chosen.internal_summary
    assert view.chosen
    return words.row_label(view.study, view.chosen)
