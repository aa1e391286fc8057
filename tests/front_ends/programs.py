"""FFCV programs that run on either library: `ffcv`, or `loaders.ffcv`.

Run as a script where the real FFCV is installed, this writes fixtures/.
"""

import importlib
import lzma
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

FIXTURES = Path(__file__).parent / "fixtures"
PHOTO = Path(__file__).parents[2] / "data_samples/train/coffee/00.jpg"
MEAN, STD = np.array([120.0, 110, 100]), np.array([60.0, 55, 50])


def module(library, name):
    return importlib.import_module(f"{library}.{name}")


def samples():
    photo = np.asarray(Image.open(PHOTO))
    return [
        (
            photo[9 * n : 9 * n + 41 + 7 * n, 150 : 220 - 3 * n].copy(),
            np.arange(n + 1, dtype=np.uint8),
            7 * n - 3,
            {"n": n, "text": "é" * n},
            np.full((2, 3), n / 2, np.float32),
            n / 4,
            photo[100 + n : 112 + n, 200:210].copy(),
            torch.tensor([n, -n]),
        )
        for n in range(6)
    ]


def write(library, path):
    f = module(library, "fields")
    fields = {
        "image": f.RGBImageField("smart", max_resolution=64, smart_threshold=9500, jpeg_quality=95),
        "blob": f.BytesField(),
        "label": f.IntField(),
        "notes": f.JSONField(),
        "array": f.NDArrayField(np.dtype("float32"), (2, 3)),
        "weight": f.FloatField(),
        "sixteen_letters_": f.RGBImageField(),
        "tensor": f.TorchTensorField(torch.int64, (2,)),
    }
    module(library, "writer").DatasetWriter(str(path), fields, 2**21, 1).from_indexed_dataset(
        samples()
    )
    return path


def custom_operation(library):
    class AddIndex(module(library, "pipeline.operation").Operation):
        def generate_code(self):
            each = module(library, "pipeline.compiler").Compiler.get_iterator()

            def add(images, out, indices):
                for n in each(images.shape[0]):
                    out[n] = images[n] // 2 + np.uint8(indices[n])
                return out[: images.shape[0]]

            add.with_indices = add.is_parallel = True
            return add

        def declare_state_and_memory(self, state):
            query = module(library, "pipeline.allocation_query").AllocationQuery
            return replace(state, jit_mode=True), query(state.shape, state.dtype)

    return AddIndex()


def outputs(library, path):
    """The first batch of pipelines that draw no random numbers, by name."""
    t, d = module(library, "transforms"), module(library, "fields.decoders")
    spec, small = module(library, "pipeline").PipelineSpec, "sixteen_letters_"
    half = [t.ToTensor(), t.ToDevice(torch.device("cpu")), t.ToTorchImage()]
    mask, alpha = np.full((12, 10, 3), 200, np.uint8), np.full((12, 10), 0.5)
    pipelines = {
        "image": [d.CenterCropRGBImageDecoder((20, 24), 0.875)],
        "label": [d.IntDecoder(), t.ReplaceLabel([1, 4], 99), t.ToTensor(), t.Squeeze()],
        small: [
            d.SimpleRGBImageDecoder(),
            t.RandomHorizontalFlip(1.0),
            t.NormalizeImage(MEAN, STD, np.float16),
            *half,
        ],
        "enlarged": spec("image", d.CenterCropRGBImageDecoder((90, 90), 0.5), [t.ToTensor()]),
        "custom": spec(
            small,
            d.SimpleRGBImageDecoder(),
            [custom_operation(library), t.RandomHorizontalFlip(1.0)],
        ),
        "poisoned": spec(small, d.SimpleRGBImageDecoder(), [t.Poison(mask, alpha, [2])]),
        "module": spec(
            small,
            d.SimpleRGBImageDecoder(),
            [t.ToTensor(), t.ToTorchImage(False), t.Convert(torch.float32), torch.nn.AvgPool2d(2)],
        ),
    }
    names = [
        "image",
        "blob",
        "label",
        "notes",
        "array",
        "weight",
        small,
        "tensor",
        *list(pipelines)[3:],
    ]
    loader = module(library, "loader").Loader(
        str(path), 5, 1, indices=[5, 4, 2, 1, 0, 3], pipelines=pipelines
    )
    [batch] = loader
    found = dict(zip(names, batch, strict=True))
    for row, n in zip(found["blob"], (5, 4, 2, 1, 0), strict=True):
        row[n + 1 :] = 0  # FFCV leaves stale bytes there.
    found["notes"] = np.array(
        list(map(str, module(library, "fields").JSONField.unpack(found["notes"])))
    )
    kinds = np.array([type(value).__name__ for value in batch])
    return {name: np.array(np.asarray(value)) for name, value in found.items()} | {"kinds": kinds}


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        written = write("ffcv", Path(folder, "a.beton"))
        (FIXTURES / "by_ffcv.beton.xz").write_bytes(lzma.compress(written.read_bytes()))
        np.savez_compressed(FIXTURES / "from_ffcv.npz", **outputs("ffcv", written))
