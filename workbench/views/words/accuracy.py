"""An accuracy check in words."""

from workbench.results.accuracy import TOLERATED_LOSS, Accuracy
from workbench.results.base import Estimate

ACCURACY_CAUTION = (
    "A linear probe on frozen features is not a full training run: it can miss a loss, and a "
    "model that is trained in full may adapt to what it flags. It says nothing of generative "
    "models or FID, for which lossy storage is unsafe: JPEG quality 90 alone moves FFHQ's FID by "
    "6, according to the clean-fid project."
)


def change_text(change: Estimate) -> str:
    """Words a change in accuracy in percentage points, such as "-1.2 (-2.0 to -0.4)"."""
    value, low, high = (
        round(100 * share, 1) + 0 for share in (change.value, change.low, change.high)
    )
    return f"{value:+.1f} ({low:+.1f} to {high:+.1f})"


def accuracy_finding(check: Accuracy) -> str:
    """Says whether a way of storing costs accuracy, or why that cannot be told."""
    points = f"{100 * TOLERATED_LOSS:g} point"
    if check.is_identical:
        return "Cleared: the model sees the very same pixels."
    if not check.is_informative:
        return (
            f"Undecided: the probe reaches {check.original_accuracy:.0%}, where guessing gives "
            f"{check.guessing_accuracy:.0%}. Use a model that knows this kind of image."
        )
    if check.verdict == "cleared":
        return f"Cleared: it loses less than {points}."
    if check.verdict == "flagged":
        return "Flagged: it loses accuracy."
    return f"Undecided: {check.images:,} images are too few to tell whether it loses {points}."


def accuracy_figures(check: Accuracy) -> str:
    return (
        f"The change in points is {change_text(check.change_on_stored)} on stored validation "
        f"images, and {change_text(check.change_on_originals)} on original ones."
    )


def accuracy_method(checks: list[Accuracy]) -> str:
    """Says what the checks were run on. Those of one run share a sentence."""
    sentences = (
        f"A linear probe on the features of {check.model}, cross-validated on {check.images:,} "
        f"images of {check.classes} classes, is right on {check.original_accuracy:.1%} of the "
        "originals."
        for check in checks
    )
    return " ".join([*dict.fromkeys(sentences), "Intervals are 95%."])
