import importlib
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from loaders.ffcv.fields.rgb_image import RandomResizedCropRGBImageDecoder
from loaders.ffcv.traversal_order.base import TraversalOrder
from torchvision.datasets import ImageFolder

import workbench as wb
from loaders import Dataset, LoaderError, LoaderWarning
from loaders.ffcv import DatasetWriter, Loader
from loaders.ffcv import transforms as t
from loaders.ffcv.fields import IntField, JSONField, RGBImageField
from loaders.ffcv.fields.decoders import (
    CenterCropRGBImageDecoder,
    IntDecoder,
    SimpleRGBImageDecoder,
)
from loaders.ffcv.loader import OrderOption
from loaders.ffcv.pipeline import PipelineSpec
from tests.devices.conftest import stand_in  # noqa: F401
from tests.front_ends import programs
from tests.front_ends.programs import MEAN, STD
from tests.sources.common import FIXTURES, LABELS
from tests.support import VAL, photo, psnr_db, write


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffcv") / "photos.ffcv"
    fields = {"image": RGBImageField("proportion", 128), "label": IntField()}
    DatasetWriter(path, fields).from_indexed_dataset(ImageFolder(VAL))
    return path


@pytest.fixture
def cifar(tmp_path):
    return write([(photo(32, 32), n) for n in range(20)], tmp_path / "a.beton", write_mode="raw")


def labels_of(loader):
    return [n for _, labels in loader for n in labels.flatten().tolist()]


@pytest.mark.slow
def test_pipelines_give_what_the_real_ffcv_gave(beton, decoder):
    got, wanted = (
        programs.outputs("loaders.ffcv", beton),
        np.load(programs.FIXTURES / "from_ffcv.npz"),
    )
    assert list(got) == list(wanted)
    for name, value in got.items():
        assert (value.shape, value.dtype) == (wanted[name].shape, wanted[name].dtype), name
        if name in ("image", "enlarged"):  # Two are JPEGs, which FFCV decodes less exactly.
            assert (np.array(list(map(psnr_db, value, wanted[name]))) > [50, 33, 33, 50, 50]).all()
        elif name == "sixteen_letters_":
            np.testing.assert_allclose(value, wanted[name], atol=2e-3)
        else:
            assert np.array_equal(value, wanted[name]), name


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_usual_imagenet_loader(photos, device, request, monkeypatch):
    if device == "cuda":
        cuda = request.getfixturevalue("stand_in")
        monkeypatch.setattr(t.ToDevice, "apply_to_batch", lambda _, batch, __: batch)
    decoder, to_device = (
        RandomResizedCropRGBImageDecoder((32, 32)),
        t.ToDevice(torch.device(device)),
    )
    image = [
        decoder,
        t.RandomHorizontalFlip(),
        t.ToTensor(),
        to_device,
        t.ToTorchImage(),
        t.NormalizeImage(MEAN, STD, np.float16),
    ]
    pipelines = {"image": image, "label": [IntDecoder(), t.ToTensor(), t.Squeeze(), to_device]}
    loader = Loader(photos, 16, 2, order=OrderOption.QUASI_RANDOM, seed=1, pipelines=pipelines)
    assert (len(loader), len(image)) == (2, 6)
    assert (
        "fused with decoding: RandomResizedCrop, RandomHorizontalFlip"
        in loader.native_loader.explain()
    )
    assert ("on the device: Normalize" in loader.native_loader.explain()) == (device == "cuda")
    for side in (32, 48):
        decoder.output_size = (side, side)
        images, labels = next(iter(loader))
        assert (images.shape, images.dtype, labels.shape) == (
            (16, 3, side, side),
            torch.float16,
            (16,),
        )
        assert images.is_contiguous(memory_format=torch.channels_last)
    if device == "cuda":
        cuda.current_stream().synchronize()
    assert 0.5 < images.float().std() < 2


def test_the_usual_cifar_loader(cifar):
    steps = [
        SimpleRGBImageDecoder(),
        t.RandomHorizontalFlip(),
        t.RandomTranslate(2, (1, 2, 3)),
        t.Cutout(4, (9, 9, 200)),
    ]
    steps += [
        t.ToTensor(),
        t.ToDevice("cpu"),
        t.ToTorchImage(),
        t.Convert(torch.float32),
        torchvision.transforms.Normalize(MEAN, STD),
    ]
    [(images, labels)] = Loader(cifar, 20, pipelines={"image": steps})
    pixels = (images.permute(0, 2, 3, 1) * torch.tensor(STD) + torch.tensor(MEAN)).round()
    assert (pixels == torch.tensor([9, 9, 200])).all(3).sum((1, 2)).tolist() == [16] * 20
    assert len(set((pixels == torch.tensor([1, 2, 3])).all(3).sum((1, 2)).tolist())) > 3
    assert labels.shape == (20, 1)


def test_mixup_weighs_images_and_labels_alike(tmp_path):
    path = write(
        [(np.full((2, 2, 3), 50 * (n % 5), np.uint8), n % 5) for n in (0, 1, 1, 2, 3, 4)],
        tmp_path / "a",
        write_mode="raw",
    )
    pipelines = {
        "image": [t.ImageMixup(1, False)],
        "label": [t.LabelMixup(1, False), t.ToTensor(), t.MixupToOneHot(5)],
    }
    [(images, labels)] = Loader(path, 6, pipelines=pipelines)
    np.testing.assert_allclose(images[:, 0, 0, 0], labels @ (50 * torch.arange(5.0)), atol=1.01)
    np.testing.assert_allclose(labels.sum(1), 1, rtol=1e-6)


def test_outputs_draw_apart_and_a_seed_covers_them(beton):
    crop = [
        t.RandomResizedCrop((0.1, 0.5), (1, 1), 8),
        t.RandomBrightness(0.5),
        t.RandomContrast(0.5),
        t.RandomSaturation(0.5),
    ]
    pipelines = dict.fromkeys(Dataset(beton).fields) | {
        "image": crop,
        "again": PipelineSpec("image", None, crop),
    }
    [first], [second] = (Loader(beton, 6, n, seed=3, pipelines=pipelines) for n in (1, 2))
    np.testing.assert_equal(first, second)
    assert not any(map(np.array_equal, *first))


def test_orders_subsets_epochs_and_filters(cifar):
    class Backwards(TraversalOrder):
        def sample_order(self, epoch):
            return self.indices[::-1][epoch:][:8]

    custom = Loader(cifar, 4, order=Backwards, indices=range(10))
    assert (labels_of(custom), labels_of(custom)) == (list(range(9, 1, -1)), list(range(8, 0, -1)))
    loader = Loader(cifar, 3, order=OrderOption.RANDOM, drop_last=False, indices=range(5, 15))
    first, second = labels_of(loader), labels_of(loader)
    loader.next_epoch = 0
    assert labels_of(loader) == first != second
    even = loader.filter("label", lambda label: label % 2 == 0).filter(
        "label", lambda label: label > 6
    )
    assert sorted(labels_of(even)) == [8, 10, 12, 14]
    loader.indices = [3]
    assert labels_of(loader) == [3]


def test_the_profiler_sees_through_it(photos):
    shapes, pipelines = set(), {"image": [CenterCropRGBImageDecoder((8, 8), 1)]}
    loader = Loader(photos, 4, pipelines=pipelines)
    profile = wb.profile(
        loader, step=lambda images, labels: shapes.add((images.shape, labels.shape)), seconds=0.05
    )
    assert shapes == {((4, 8, 8, 3), (4, 1))}
    list(watched := wb.watch(loader))
    assert profile._result.costs.decode_s > 0 < watched.profile()._result.costs.decode_s


def test_writing_from_webdataset_shards_and_shuffled(tmp_path):
    writer = DatasetWriter(
        tmp_path / "a", {"image": RGBImageField("jpg"), "label": IntField(), "notes": JSONField()}
    )
    writer.from_webdataset(
        sorted(map(str, (FIXTURES / "shards").iterdir())),
        lambda d: d.decode("rgb8").to_tuple("jpg", "cls", "json"),
    )
    assert [label for _, label, _ in Dataset(tmp_path / "a")] == LABELS
    indices = list(range(30))
    DatasetWriter(tmp_path / "a", {"n": IntField()}).from_indexed_dataset(
        [(n,) for n in range(99)], indices, shuffle_indices=True
    )
    written = [n for (n,) in Dataset(tmp_path / "a")]
    assert sorted(written) == indices != written


class Shared(programs.custom_operation("loaders.ffcv").__class__):
    def declare_shared_memory(self, state):
        pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pipelines": {"img": []}}, "Did you mean 'image'"),
        ({"pipelines": {"image": [IntDecoder()]}}, "IntDecoder cannot decode"),
        (
            {"pipelines": {"image": [torchvision.transforms.CenterCrop(2)]}},
            "must come after ToTensor",
        ),
        ({"pipelines": {"image": [t.ToTensor(), t.Cutout(2)]}}, "must come before ToTensor"),
        (
            {"pipelines": {"image": [t.NormalizeImage(MEAN, STD, np.float32), t.Cutout(2)]}},
            "must come before NormalizeImage",
        ),
        ({"pipelines": {"label": [t.RandomHorizontalFlip()]}}, "is for uint8 images"),
        ({"pipelines": {"image": t.ToTensor()}}, "must be a list of operations"),
        ({"pipelines": {"image": [np.copy]}}, "cannot stand there"),
        ({"pipelines": {"image": [Shared()]}}, "shared state"),
        ({"pipelines": {"other": PipelineSpec(t.ToTensor())}}, "branches from an operation"),
        ({"pipelines": {"label": [t.ToTensor(), t.ToDevice("cuda:63")]}}, "cuda"),
        ({"custom_fields": {"label": object}}, "custom field 'label' cannot be used"),
        ({"order": "random"}, "must be an OrderOption"),
    ],
)
def test_what_is_not_supported_fails_when_it_is_built(cifar, arguments, message):
    with pytest.raises(LoaderError, match=message):
        Loader(cifar, 2, **arguments)


def test_an_operations_error_names_it_and_a_mean_below_1_is_pointed_out(cifar):
    with pytest.raises(LoaderError, match="Linear, in the pipeline 'label', raised"):
        list(Loader(cifar, 2, pipelines={"label": [t.ToTensor(), torch.nn.Linear(5, 5)]}))
    with pytest.warns(LoaderWarning, match="scale of 0 to 255"):
        t.NormalizeImage(MEAN / 255, STD / 255, np.float32)


def test_a_device_that_torch_does_not_know_is_named():
    with pytest.raises(LoaderError, match="ToDevice takes a torch device, not 'gpu'"):
        t.ToDevice("gpu")


def test_the_paths_that_scripts_import_from():
    for path, name in {
        "fields.basics": "FloatDecoder",
        "fields.ndarray": "NDArrayField",
        "transforms.common": "Squeeze",
        "pipeline.operation": "AllocationQuery",
        "pipeline.state": "State",
        "reader": "Reader",
    }.items():
        assert getattr(importlib.import_module(f"loaders.ffcv.{path}"), name).__name__ == name


def test_a_public_walkthrough_runs(tmp_path, monkeypatch, reference_data):
    """With its imports changed, and its folder and its GPU."""
    monkeypatch.chdir(tmp_path)
    text = (
        Path(os.environ["LOADERS_TEST_DATA"]).parent / "programs/ffcv-walkthrough.txt"
    ).read_text()
    writing, loading, imports = re.findall(r"```python (.*?) ```", text)
    starts = r" (?=from \S+ import|import torchvision|dataset = |writer = |writer\.from)"
    code = "\n".join(
        re.sub(starts, "\n", part).replace("\\ ", "") for part in (imports, writing, loading)
    )
    code = code.replace("# Standard torchvision transforms still work!", "").replace(
        "from ffcv", "from loaders.ffcv"
    )
    names = {
        "torch": torch,
        "phase": "train",
        "IMAGENET_MEAN": MEAN,
        "IMAGENET_STD": STD,
        "RunningParams": type("Params", (), {"batch_size": 8}),
    }
    exec(code.replace("/home/train/", str(VAL)).replace("cuda:0", "cpu"), names)
    assert [(x.shape, x.dtype, y.shape) for x, y in names["data_loader"]] == [
        ((8, 3, 224, 224), torch.float32, (8,))
    ] * 5


def test_what_a_reader_lacks_is_named(records):
    reader = importlib.import_module("loaders.ffcv.reader").Reader(records)
    assert (reader.num_samples, hasattr(reader, "handlers")) == (160, False)
    with pytest.raises(LoaderError, match=r"Reader\.alloc_table is not supported"):
        _ = reader.alloc_table


def test_a_loader_pickled_with_the_first_releases_reader_goes_on(cifar):
    loader = Loader(cifar, 4, order=OrderOption.RANDOM)
    vars(loader.reader)["_source"] = vars(loader.reader).pop("source")
    copy = pickle.loads(pickle.dumps(loader))
    assert len(copy.reader.source) == 20
    assert labels_of(copy) == labels_of(loader)
