"""Verdicts, labels and warnings in plain words."""

from workbench.views.words.accuracy import (
    ACCURACY_CAUTION,
    accuracy_figures,
    accuracy_finding,
    accuracy_method,
    change_text,
)
from workbench.views.words.cautions import (
    data_change_warning,
    failures,
    random_validation_warning,
    study_warnings,
)
from workbench.views.words.profile import (
    CAUSE_NAMES,
    profile_facts,
    profile_notes,
    profile_verdict,
    wait_percentiles_s,
)
from workbench.views.words.settings import (
    MODE_MEANINGS,
    capitalised,
    storage_label,
    storage_name,
    storage_title,
    value_text,
)
from workbench.views.words.study import (
    assumptions,
    row_label,
    row_summary,
    study_verdict,
    varied_settings,
)

__all__ = [
    "ACCURACY_CAUTION",
    "CAUSE_NAMES",
    "MODE_MEANINGS",
    "accuracy_figures",
    "accuracy_finding",
    "accuracy_method",
    "assumptions",
    "capitalised",
    "change_text",
    "data_change_warning",
    "failures",
    "profile_facts",
    "profile_notes",
    "profile_verdict",
    "random_validation_warning",
    "row_label",
    "row_summary",
    "storage_label",
    "storage_name",
    "storage_title",
    "study_verdict",
    "study_warnings",
    "value_text",
    "varied_settings",
    "wait_percentiles_s",
]
