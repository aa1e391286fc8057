"""How long each layout takes to open, at two sizes, with no cached listing.

The images are one tiny JPEG, since opening reads none of them.
"""

import argparse
import functools
import io
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
from PIL import Image

import loaders
from benchmarks.common import machine, print_table
from tests.sources.layouts.common import tar_bytes

Files = dict[str, bytes | str]
Layout = tuple[Files, dict[str, Any]]
"""A dataset's files, and the options that open it."""
_CLASSES = 100
_SHARDS = 10
_XML = (
    "<annotation><object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax>"
    "<ymax>5</ymax></bndbox></object></annotation>"
)


@functools.cache
def _image(kind: str = "JPEG") -> bytes:
    Image.new("L", (8, 8)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def _images(pattern: str, numbers: range) -> Files:
    return {pattern.format(n=n, c=n % _CLASSES): _image() for n in numbers}


def _lines(pattern: str, numbers: range) -> str:
    return "".join(pattern.format(n=n, c=n % _CLASSES) + "\n" for n in numbers)


def class_folders(numbers: range) -> Layout:
    return _images("c{c}/{n}.jpg", numbers), {}


def tar_of_tars(numbers: range) -> Layout:
    tars = {
        f"n{c}.tar": tar_bytes(_images("{n}.JPEG", numbers[c::_CLASSES])) for c in range(_CLASSES)
    }
    return {"ILSVRC2012_img_train.tar": tar_bytes(tars)}, {}


def imagenet_validation(numbers: range) -> Layout:
    rows = _lines("ILSVRC2012_val_{n:08},n{c} 1 2 3 4", numbers)
    files = _images("ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_{n:08}.JPEG", numbers)
    return files | {"LOC_val_solution.csv": f"ImageId,PredictionString\n{rows}"}, {}


def tiny_imagenet(numbers: range) -> Layout:
    rows = _lines("{n}.JPEG\tn{c}\t1\t2\t3\t4", numbers)
    return _images("images/{n}.JPEG", numbers) | {"val_annotations.txt": rows}, {}


def food_101(numbers: range) -> Layout:
    lists = {"meta/train.txt": _lines("c{c}/{n}", numbers)}
    lists["meta/classes.txt"] = _lines("c{c}", range(_CLASSES))
    return _images("images/c{c}/{n}.jpg", numbers) | lists, {}


def cub(numbers: range) -> Layout:
    lines = {
        "images": "{n} c{c}/{n}.jpg",
        "image_class_labels": "{n} {c}",
        "train_test_split": "{n} 1",
    }
    lists = {f"{name}.txt": _lines(line, numbers) for name, line in lines.items()}
    lists["classes.txt"] = _lines("{c} c{c}", range(_CLASSES))
    return _images("images/c{c}/{n}.jpg", numbers) | lists, {"split": "train"}


def celeba(numbers: range) -> Layout:
    header = " ".join(f"Has{n}" for n in range(40))
    text = f"{len(numbers)}\n{header}\n" + _lines("{n:06}.jpg" + " -1 1" * 20, numbers)
    return _images("img_align_celeba/{n:06}.jpg", numbers) | {"list_attr_celeba.txt": text}, {}


def kaggle(numbers: range) -> Layout:
    table = "id,kind\n" + _lines("{n},c{c}", numbers)
    return _images("images/{n}.jpg", numbers) | {"train.csv": table}, {}


def hugging_face_metadata(numbers: range) -> Layout:
    rows = _lines('{{"file_name": "{n}.jpg", "text": "a kite"}}', numbers)
    return _images("{n}.jpg", numbers) | {"metadata.jsonl": rows}, {"extra": "text"}


def save_to_disk(numbers: range) -> Layout:
    columns = {"image": [{"bytes": _image(), "path": None}] * len(numbers), "label": list(numbers)}
    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset.from_dict(columns).save_to_disk(folder)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}, {}


def captions(numbers: range) -> Layout:
    return _images("{n}.jpg", numbers) | {f"{n}.txt": "a kite" for n in numbers}, {"extra": "txt"}


def img2dataset(numbers: range) -> Layout:
    files: Files = {"00000_stats.json": "{}"}
    for shard in range(_SHARDS):
        names = (f"{n}.{key}" for n in numbers[shard::_SHARDS] for key in ("jpg", "txt"))
        members = {name: _image() if name.endswith("jpg") else "a kite" for name in names}
        files[f"{shard:05}.tar"] = tar_bytes(members)
    return files, {"label": False, "extra": "txt"}


def coco(numbers: range) -> Layout:
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 8, "width": 8} for n in numbers],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": [1, 1, 4, 4]} for n in numbers]
        * 7,
        "categories": [{"id": 1, "name": "cat"}],
    }
    files = {"annotations/instances_train2017.json": json.dumps(document)}
    return _images("train2017/{n}.jpg", numbers) | files, {}


def yolo(numbers: range) -> Layout:
    labels = {f"labels/{n}.txt": "0 0.5 0.5 0.2 0.2\n" * 7 for n in numbers}
    return _images("images/{n}.jpg", numbers) | labels, {}


def voc_masks(numbers: range) -> Layout:
    masks = {f"SegmentationClass/{n}.png": _image("PNG") for n in numbers}
    return _images("JPEGImages/{n}.jpg", numbers) | masks, {}


def voc_boxes(numbers: range) -> Layout:
    return _images("JPEGImages/{n}.jpg", numbers) | {
        f"Annotations/{n}.xml": _XML for n in numbers
    }, {}


def mask_folders(numbers: range) -> Layout:
    return _images("images/{n}.jpg", numbers) | {
        f"masks/{n}.png": _image("PNG") for n in numbers
    }, {}


LAYOUTS: dict[str, Callable[[range], Layout]] = {
    "Class folders": class_folders,
    "ImageNet's tar of tars": tar_of_tars,
    "ImageNet's flat validation folder": imagenet_validation,
    "Tiny-ImageNet's validation folder": tiny_imagenet,
    "Food-101": food_101,
    "CUB-200": cub,
    "CelebA, 40 attributes": celeba,
    "Images beside train.csv": kaggle,
    "Hugging Face's metadata.jsonl": hugging_face_metadata,
    "Hugging Face's save_to_disk": save_to_disk,
    "Captions in .txt files": captions,
    "img2dataset's shards": img2dataset,
    "COCO, 7 boxes each": coco,
    "YOLO, 7 boxes each": yolo,
    "VOC's masks": voc_masks,
    "VOC's boxes": voc_boxes,
    "Images beside masks": mask_folders,
}


def opening_s(layout: Callable[[range], Layout], samples: int, runs: int = 2) -> float:
    """Writes a layout, and gives the least time in which it opens."""
    files, options = layout(range(samples))
    times_s = []
    with tempfile.TemporaryDirectory() as folder:
        for parent in {os.path.dirname(name) for name in files}:
            Path(folder, parent).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            Path(folder, name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        for _ in range(runs):
            start_s = time.perf_counter()
            opened = loaders.Dataset(folder, **options)
            times_s.append(time.perf_counter() - start_s)
            assert len(opened) == samples
            assert len(opened.fields) == 2
    return min(times_s)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ["LOADERS_CACHE"] = "none"
    warnings.simplefilter("error", loaders.LoaderWarning)
    datasets.disable_progress_bars()
    print(f"On {machine()}. The quicker of two runs.")
    rows = []
    for name, layout in LAYOUTS.items():
        small_s, large_s = (opening_s(layout, samples) for samples in (10_000, 100_000))
        rows.append([name, f"{small_s:.2f} s", f"{large_s:.2f} s", f"{large_s / small_s:.1f}"])
    print_table(["Layout", "10,000 samples", "100,000 samples", "Ratio"], rows)


if __name__ == "__main__":
    main()
