"""The sample images that come with the package."""

from pathlib import Path

from loaders.errors import check_choice


def sample_data(split: str = "train") -> Path:
    """A small image folder to try things on: "train" or "val"."""
    check_choice("split", split, ("train", "val"))
    return bundled("data_samples") / split


def bundled(folder: str) -> Path:
    """Beside the package in a checkout, and inside it once installed."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
