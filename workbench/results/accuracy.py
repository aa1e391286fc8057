"""What a way of storing does to the accuracy of a linear probe."""

from typing import Any, Literal

from workbench.results.base import Count, Estimate, Result, Text

TOLERATED_LOSS = 0.01
"""A way of storing is cleared if it surely loses less than this share of the images."""
_MIN_LEAD_OVER_GUESSING = 0.15
"""The share of a guesser's errors that the probe must avoid, for its accuracy to mean anything."""

Verdict = Literal["cleared", "flagged", "undecided"]


class Accuracy(Result):
    """A probe that was fitted on stored images, against one that was fitted on the originals."""

    write: dict[str, Any]
    """The keywords of `loaders.write` that are in effect."""
    model: Text
    images: Count
    classes: Count
    guessing_accuracy: float
    """That of always naming the most common class."""
    original_accuracy: float
    """That of the probe that was fitted and scored on the originals."""
    change_on_stored: Estimate
    """The change in accuracy, as a share of the images, if validation images are stored alike."""
    change_on_originals: Estimate
    """The same if they are left as they are, as in deployment."""
    is_identical: bool
    """Whether the model saw the very same pixels."""

    @property
    def is_informative(self) -> bool:
        """Whether the features tell the classes apart at all."""
        lead = self.original_accuracy - self.guessing_accuracy
        return lead > _MIN_LEAD_OVER_GUESSING * (1 - self.guessing_accuracy)

    @property
    def verdict(self) -> Verdict:
        changes = (self.change_on_stored, self.change_on_originals)
        if self.is_identical:
            return "cleared"
        if self.is_informative and all(change.low > -TOLERATED_LOSS for change in changes):
            return "cleared"
        is_worse = any(change.high < 0 for change in changes)
        return "flagged" if self.is_informative and is_worse else "undecided"
