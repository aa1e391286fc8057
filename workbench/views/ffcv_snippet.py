"""A chosen configuration as a program for FFCV itself.

Text from the user goes in only through repr.
"""

from typing import Any

import numpy as np

from loaders import introspection
from loaders import transforms as T
from workbench.results.study import StudyResult, Survey
from workbench.tuning.forecast import Row
from workbench.views.snippet import keywords_code, source_code

FFCV_WRITES_MODE = {"jpg": True, "raw": True, "smart": True, "proportion": True, "original": False}
"""The write modes whose .beton files FFCV can read, and whether its own writer has the mode."""
_FFCV_WRITE_SETTINGS = {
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
    """Writes a program that makes a .beton file with a row's settings, and loads it with FFCV."""
    if study.survey.raster_dtype:
        return "# FFCV has no counterpart of a Raster: its images are 8-bit RGB.\n"
    write = row.write or {"write_mode": "original"}
    mode = write["write_mode"]
    if mode not in FFCV_WRITES_MODE:
        return f"# FFCV has no counterpart of write_mode={mode!r}. Pick another configuration.\n"
    load = study.load_settings(row.load)
    workers = max(load.num_workers or 0, 1)
    order = f"OrderOption.{load.order.upper()}"
    settings = f"{load.batch_size}, {workers}, order={order}, batches_ahead={load.batches_ahead}"
    transforms = introspection.from_json(study.recipe.transforms)
    operations = [_operation(transform, is_first=n == 0) for n, transform in enumerate(transforms)]
    operations += ["transforms.ToTensor(),", "transforms.ToTorchImage(),"]
    lines = [
        "# These settings were measured with loaders.Loader. FFCV's own rate was not.",
        *_IMPORTS,
        "",
        "import loaders",
        "",
        *_writing_lines(study.survey, write),
        "",
        "steps = [",
        *(f"    {operation}" for operation in operations),
        "]",
        f"train = Loader('train.beton', {settings}, pipelines={{'image': steps}})",
        "",
    ]
    return "\n".join(lines)


def _writing_lines(survey: Survey, write: dict[str, Any]) -> list[str]:
    """The code that writes the file: with FFCV's writer where it can, and else with ours."""
    source = source_code(survey.origin)
    arguments = keywords_code(write)
    has_settings = FFCV_WRITES_MODE[write["write_mode"]] and write.keys() <= _FFCV_WRITE_SETTINGS
    if not (has_settings and survey.class_counts):
        return [
            "# FFCV's writer cannot do this, but FFCV reads the file.",
            f"loaders.write({source}, 'train.beton', {arguments})",
        ]
    if survey.origin:
        source = f"loaders.Dataset({source}, fields=['image', 'label'])"
    return [
        f"image = fields.RGBImageField({arguments})",
        "writer = DatasetWriter('train.beton', {'image': image, 'label': fields.IntField()})",
        f"writer.from_indexed_dataset({source})",
    ]


def _operation(transform: Any, is_first: bool) -> str:
    """One transform as a line of an FFCV pipeline, or as a comment if FFCV lacks it."""
    name = type(transform).__name__
    match transform:
        case T.RandomResizedCrop(size, scale, ratio) if is_first:  # FFCV crops in its decoder.
            return f"decoders.RandomResizedCropRGBImageDecoder({size}, {scale}, {ratio}),"
        case T.RandomHorizontalFlip(probability):
            return f"transforms.RandomHorizontalFlip({probability}),"
        case T.RandomTranslate(amount, fill) | T.Cutout(amount, fill):
            return f"transforms.{name}({amount}, {tuple(_per_channel(fill))}),"
        case T.Normalize(mean, std) if transform.dtype != "bfloat16":
            scaled = f"255 * np.array({_per_channel(mean)}), 255 * np.array({_per_channel(std)})"
            return f"transforms.NormalizeImage({scaled}, np.{transform.dtype}),"
    return f"# FFCV has no counterpart of this {name}."


def _per_channel(values: Any) -> list[Any]:
    """One value, or three, as the three that FFCV wants."""
    return list(np.resize(values, 3).tolist())
