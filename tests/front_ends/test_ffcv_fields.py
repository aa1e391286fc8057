"""Custom fields and decoders, and the parts of FFCV's API that show how a file is laid out."""

import lzma
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from loaders.ffcv.pipeline.operation import AllocationQuery, Operation
from PIL import Image

from loaders import Dataset, LoaderError, LoaderWarning
from loaders.ffcv import DatasetWriter, Loader, fields
from loaders.ffcv import transforms as t
from loaders.ffcv.libffcv import memcpy
from loaders.ffcv.loader import ORDER_TYPE, OrderOption
from loaders.ffcv.memory_managers import OSCacheManager
from loaders.ffcv.pipeline import Compiler, PipelineSpec
from loaders.ffcv.reader import Reader
from tests.front_ends import custom_fields, programs
from tests.support import photo, write

TYPES = custom_fields.classes("loaders.ffcv").types


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setattr(Compiler, "is_enabled", False)


@pytest.fixture
def custom_beton(tmp_path):
    """A file of custom fields that FFCV 1.0.2's writer wrote."""
    packed = (programs.FIXTURES / "custom_by_ffcv.beton.xz").read_bytes()
    (tmp_path / "custom.beton").write_bytes(lzma.decompress(packed))
    return tmp_path / "custom.beton"


def written(folder, field, values):
    DatasetWriter(folder / "a", {"x": field}, 2**21).from_indexed_dataset([(x,) for x in values])
    return folder / "a"


def test_custom_fields_are_written_byte_for_byte_as_ffcv_does(custom_beton, tmp_path):
    ours = custom_fields.write("loaders.ffcv", tmp_path / "b")
    assert np.array_equal(np.fromfile(ours, np.uint8), np.fromfile(custom_beton, np.uint8))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_custom_fields_load_through_their_decoders(custom_beton, is_compiled):
    Compiler.set_enabled(is_compiled)
    [(shorts, parts, words, weights)] = Loader(
        custom_beton, 3, indices=[2, 0, 4], custom_fields=TYPES
    )
    assert (shorts.tolist(), shorts.element_size()) == ([[0], [-2], [2]], 2)
    assert parts[0].tolist() == [[0, 1, 2, -1, -1], [10, 11, 12, -1, -1]]
    assert parts[1:, 1].tolist() == [[10, -1, -1, -1, -1], [10, 11, 12, 13, 14]]
    assert words.numpy().tobytes() == b"abc   a     abcde "
    assert weights.tolist() == [[2.5], [0.5], [4.5]]


def test_a_filter_keeps_the_custom_fields(custom_beton):
    loader = Loader(custom_beton, 2, custom_fields=TYPES).filter("short", lambda n: n > 0)
    assert [batch[0].tolist() for batch in loader] == [[[1], [2]]]


def test_a_custom_field_without_its_class_is_a_value_error_too(custom_beton):
    with pytest.raises(ValueError, match="custom field 'parts'") as raised:
        Loader(custom_beton, 2, custom_fields={"short": TYPES["short"]})
    assert isinstance(raised.value, LoaderError)


def test_a_sample_that_overflows_its_page_moves_whole_to_the_next(tmp_path):
    samples = [(n, [np.full(50_000, n + part / 2) for part in (0, 1)], "", 0) for n in range(5)]
    path = custom_fields.write("loaders.ffcv", tmp_path / "a", samples)
    table = Reader(path, TYPES).alloc_table
    assert table["sample_id"].tolist() == np.repeat(range(5), 4).tolist()
    assert (table["ptr"] >> 21).tolist() == [1] * 8 + [2] * 8 + [3] * 4
    [(_, parts, _, _)] = Loader(path, 5, custom_fields=TYPES)
    assert np.array_equal(parts, [sample[1] for sample in samples])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (TYPES["parts"](5), [np.zeros(60_000)] * 5, "Sample 0 does not fit in a page"),
        (TYPES["word"](), 5, "Sample 0: encoding the field 'x' raised AttributeError"),
        (fields.Field(), 5, "custom field 'x' cannot be used.*has no to_binary"),
        (fields.IntField, 5, "needs a type from loaders.ffcv.fields"),
    ],
)
def test_a_custom_field_that_fails_is_named_and_leaves_no_file(tmp_path, field, value, message):
    with pytest.raises(LoaderError, match=message):
        written(tmp_path, field, [value])
    assert not list(tmp_path.iterdir())


def test_a_value_is_encoded_as_it_was_when_it_was_fetched(tmp_path):
    @dataclass
    class Box:
        number: int = 0

    class Boxed(fields.IntField):
        def encode(self, destination, value, malloc):
            super().encode(destination, value.number, malloc)

    class Refilling:
        box = Box()

        def __len__(self):
            return 20

        def __getitem__(self, index):
            self.box.number = index
            return (self.box,)

    DatasetWriter(tmp_path / "a", {"x": Boxed()}, num_workers=2).from_indexed_dataset(Refilling())
    assert Reader(tmp_path / "a", {"x": Boxed}).metadata["f0"].tolist() == list(range(20))


class Inverted(fields.RGBImageField):
    def encode(self, destination, value, malloc):
        super().encode(destination, 255 - value, malloc)


def test_a_subclass_of_the_image_field_is_cropped_natively(tmp_path):
    image = np.asarray(photo(8, 12))
    pipelines = {"x": [fields.CenterCropRGBImageDecoder((8, 8), 1)]}
    path = written(tmp_path, Inverted(), [image])
    loader = Loader(path, 1, pipelines=pipelines, custom_fields={"x": Inverted})
    [([crop],)] = pickle.loads(pickle.dumps(loader))
    assert np.array_equal(crop, 255 - image[:, 2:10])


def own_code(decoder_class):
    """A subclass for which the Loader must run the built-in decoder's code."""
    return type("Own", (decoder_class,), {"generate_code": decoder_class.generate_code})()


def test_the_built_in_decoders_code_gives_the_stored_values(beton):
    decoders = {
        "blob": fields.BytesDecoder,
        "label": fields.IntDecoder,
        "array": fields.NDArrayDecoder,
        "sixteen_letters_": fields.SimpleRGBImageDecoder,
    }
    pipelines = dict.fromkeys(Dataset(beton).fields)
    pipelines |= {name: [own_code(decoder)] for name, decoder in decoders.items()}
    pipelines["sixteen_letters_"].append(t.RandomHorizontalFlip(1))
    [(blobs, labels, arrays, images)] = Loader(beton, 6, pipelines=pipelines)
    for n, sample in enumerate(programs.samples()):
        assert blobs[n].tobytes() == sample[1].tobytes().ljust(6, b"\0")
        np.testing.assert_equal(
            (labels[n, 0], arrays[n], images[n, :, ::-1]), (sample[2], sample[4], sample[6])
        )


def test_the_image_decoders_code_decodes_jpegs(tmp_path):
    path = written(tmp_path, fields.RGBImageField("jpg"), [photo(16, 24)])
    [([image],)] = Loader(path, 1, pipelines={"x": [own_code(fields.SimpleRGBImageDecoder)]})
    (tmp_path / "a.jpg").write_bytes(Reader(path).source.read("x", 0))
    assert np.array_equal(image, Image.open(tmp_path / "a.jpg"))


class AddLongest(Operation):
    def declare_state_and_memory(self, state):
        return replace(state, jit_mode=False), AllocationQuery(state.shape, state.dtype)

    def generate_code(self):
        return lambda batch, buffer: np.add(batch, int(self.metadata["size"].max()), out=buffer)


def test_an_operation_sees_its_fields_metadata_unless_it_has_its_own(tmp_path):
    path = written(tmp_path, fields.BytesField(), [b"\1", b"\2\3\4"])
    given, own = AddLongest(), AddLongest()
    own.metadata = {"size": np.array([50])}
    pipelines = {"x": [given], "y": PipelineSpec("x", None, [own])}
    [(first, second)] = Loader(path, 2, pipelines=pipelines)
    assert (first[:, 0].tolist(), second[:, 0].tolist()) == ([4, 5], [51, 52])
    assert type(given.field) is fields.BytesField


def test_decoders_that_cannot_run_fail_when_the_loader_is_built(beton, tmp_path):
    class Corner(fields.ResizedCropRGBImageDecoder):
        get_crop_generator = None

    with pytest.raises(LoaderError, match=r"Corner, in the pipeline 'image'.*crop generator"):
        Loader(beton, 2, pipelines={"image": [Corner((4, 4))]})
    records = write([{"n": 1}], tmp_path / "a.records")
    with pytest.raises(LoaderError, match=r"custom decoder, and those need a \.beton file"):
        Loader(records, 1, pipelines={"n": [own_code(fields.IntDecoder)]})


def test_a_readers_tables_lead_to_the_values(beton):
    reader = Reader(beton)
    kinds = "RGBImage Bytes Int Bytes NDArray Float RGBImage NDArray"  # As FFCV's Reader has them.
    assert [type(field).__name__ for field in reader.handlers.values()] == [
        f"{kind}Field" for kind in kinds.split()
    ]
    assert reader.handlers["array"] == fields.NDArrayField(np.dtype("float32"), (2, 3))
    assert reader.metadata["f2"].tolist() == [7 * n - 3 for n in range(6)]
    assert reader.alloc_table["sample_id"].tolist() == np.repeat(range(6), 6).tolist()
    manager = OSCacheManager(reader)
    read, pointer = manager.compile_reader(), reader.metadata["f1"]["ptr"][3]
    with (context := manager.schedule_epoch([])):
        assert read(pointer, context.state).tolist() == [0, 1, 2, 3]
        with pytest.raises(LoaderError, match="pointer that malloc did not give"):
            read(pointer + 1, context.state)


def test_a_bytes_field_casts_numbers_and_warns_if_that_changes_them(tmp_path):
    path = written(tmp_path, fields.BytesField(), [np.array([0.0, 255]), np.arange(3)])
    assert list(Dataset(path)) == [(b"\0\xff",), (b"\0\1\2",)]
    with pytest.warns(LoaderWarning, match="casts each float64 to one byte"):
        written(tmp_path, fields.BytesField(), [np.array([1.75])])
    assert list(Dataset(path)) == [(b"\1",)]


def test_memcpy_refuses_to_overflow():
    with pytest.raises(LoaderError, match="not the smaller"):
        memcpy(np.zeros(2), np.zeros(15, np.uint8))


def test_order_type_names_the_orders():
    assert OrderOption in ORDER_TYPE.__args__
