"""The sample images that come with the package."""

from pathlib import Path

from loaders.errors import check_choice


def sample_data(split: str = "train") -> Path:
    """Gives a small image folder to try things on: "train" or "val"."""
    check_choice("split", split, ("train", "val"))
    return bundled_folder("data_samples") / split


def bundled_folder(folder: str) -> Path:
    """Finds a folder that lies beside the package in a checkout, and inside it once installed."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
