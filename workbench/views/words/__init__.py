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
    profile_facts,
    profile_notes,
    profile_verdict,
    wait_percentiles_s,
)
from workbench.views.words.study import (
    assumptions,
    row_label,
    row_stalls,
    row_summary,
    study_verdict,
)

__all__ = [
    "ACCURACY_CAUTION",
    "accuracy_figures",
    "accuracy_finding",
    "accuracy_method",
    "assumptions",
    "change_text",
    "data_change_warning",
    "failures",
    "profile_facts",
    "profile_notes",
    "profile_verdict",
    "random_validation_warning",
    "row_label",
    "row_stalls",
    "row_summary",
    "study_verdict",
    "study_warnings",
    "wait_percentiles_s",
]
