"""Cuts the sample images from photographs in scikit-image's wheel. See CREDITS.md.

pip install scikit-image && python data_samples/cut.py
"""

import random
from pathlib import Path

from PIL import Image
from skimage import data

PHOTOGRAPHS = {
    "astronaut": "astronaut",
    "cat": "chelsea",
    "coffee": "coffee",
    "galaxies": "hubble_deep_field",
    "photographer": "camera",
    "retina": "retina",
    "rocket": "rocket",
    "tissue": "immunohistochemistry",
}
CROPS_PER_CLASS = {"train": 20, "val": 5}
LONGEST_SIDE = 500


def cut(photograph: Image.Image, rng: random.Random) -> Image.Image:
    width, height = (round(side * rng.uniform(0.6, 1)) for side in photograph.size)
    left, top = rng.randint(0, photograph.width - width), rng.randint(0, photograph.height - height)
    crop = photograph.crop((left, top, left + width, top + height))
    crop.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else crop


def main() -> None:
    rng = random.Random(0)
    for name, source in PHOTOGRAPHS.items():
        photograph = Image.fromarray(getattr(data, source)())
        for split, count in CROPS_PER_CLASS.items():
            folder = Path(__file__).parent / split / name
            folder.mkdir(parents=True, exist_ok=True)
            for n in range(count):
                quality = rng.randint(72, 88)
                cut(photograph, rng).save(folder / f"{n:02}.jpg", quality=quality, optimize=True)


if __name__ == "__main__":
    main()
