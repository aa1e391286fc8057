"""A chosen configuration as a program for FFCV itself."""

from typing import Any

import numpy as np

from loaders import introspection
from loaders import transforms as T
from workbench.results.study import StudyResult
from workbench.tuning.forecast import Row
from workbench.views.export import opening

_FFCVS_SETTINGS = {
    "write_mode",
    "max_resolution",
    "jpeg_quality",
    "compress_probability",
    "smart_threshold",
}
_IMPORTS = [
    "import numpy as np",
    "from ffcv import DatasetWriter, Loader, fields, transforms",
    "from ffcv.fields import decoders",
    "from ffcv.loader import OrderOption",
]


def ffcv_snippet(study: StudyResult, row: Row) -> str:
    """Text from the user goes in only through repr."""
    origin, write, load = (
        study.survey.origin,
        row.write or {"write_mode": "original"},
        study.load_settings(row.load),
    )
    source = opening(origin) if origin else "train_dataset"
    arguments = ", ".join(f"{name}={value!r}" for name, value in write.items())
    lines = [
        "# These settings were measured with loaders.Loader. FFCV's own rate was not.",
        *_IMPORTS,
        "",
        "import loaders",
        "",
    ]
    if (
        write.keys() <= _FFCVS_SETTINGS
        and write["write_mode"] != "original"
        and study.survey.class_counts
    ):
        data = f"loaders.Dataset({source}, fields=['image', 'label'])" if origin else source
        lines += [
            f"image = fields.RGBImageField({arguments})",
            "writer = DatasetWriter('train.beton', {'image': image, 'label': fields.IntField()})",
            f"writer.from_indexed_dataset({data})",
        ]
    else:
        lines += [
            "# FFCV's writer cannot do this, but FFCV reads the file.",
            f"loaders.write({source}, 'train.beton', {arguments})",
        ]
    lines += [
        "",
        "steps = [",
        *(f"    {line}" for line in _operations(introspection.from_json(study.recipe.transforms))),
        "]",
    ]
    order = f"OrderOption.{load.order.upper()}"
    settings = (
        f"{load.batch_size}, {max(load.num_workers or 0, 1)}, order={order}, "
        f"batches_ahead={load.batches_ahead}"
    )
    return "\n".join(
        [*lines, f"train = Loader('train.beton', {settings}, pipelines={{'image': steps}})", ""]
    )


def _operations(steps: list[Any]) -> list[str]:
    lines = []
    for number, step in enumerate(steps):
        match step:
            case T.RandomResizedCrop(size, scale, ratio) if not number:
                lines.append(
                    f"decoders.RandomResizedCropRGBImageDecoder({size}, {scale}, {ratio}),"
                )
            case T.RandomHorizontalFlip(chance):
                lines.append(f"transforms.RandomHorizontalFlip({chance}),")
            case T.RandomTranslate(amount, fill) | T.Cutout(amount, fill):
                lines.append(
                    f"transforms.{type(step).__name__}({amount}, "
                    f"{tuple(np.resize(fill, 3).tolist())}),"
                )
            case T.Normalize(mean, std) if step.dtype != "bfloat16":
                scaled = ", ".join(
                    f"255 * np.array({np.resize(values, 3).tolist()})" for values in (mean, std)
                )
                lines.append(f"transforms.NormalizeImage({scaled}, np.{step.dtype}),")
            case _:
                lines.append(f"# FFCV has no counterpart of this {type(step).__name__}.")
    return [*lines, "transforms.ToTensor(),", "transforms.ToTorchImage(),"]
