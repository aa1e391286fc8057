"""Writes fixtures/ with the real TensorFlow, TFDS, webdataset and datasets libraries.

Run it with a part's name, in an environment that has that part's libraries:
images (Pillow), tfrecord (tensorflow, tensorflow-datasets), webdataset, parquet (datasets).
"""

import shutil
import sys
import tempfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
CLASSES = ["cat", "coffee", "rocket"]


def samples():
    files = sorted((FIXTURES / "images").glob("*/*"))
    return [(file, CLASSES.index(file.parent.name)) for file in files]


def images():
    from PIL import Image

    for label, name in enumerate(CLASSES):
        (FIXTURES / "images" / name).mkdir(parents=True, exist_ok=True)
        for n in range(2):
            source = sorted((FIXTURES.parents[2] / "data_samples/train" / name).iterdir())[n]
            small = Image.open(source).resize((24 + n, 16 + label))
            small.save(FIXTURES / "images" / name / f"{name}{n}.jpg", optimize=True)


def tfrecord():
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def feature(kind, *values):
        lists = {
            "bytes": tf.train.BytesList,
            "int64": tf.train.Int64List,
            "float": tf.train.FloatList,
        }
        return tf.train.Feature(**{f"{kind}_list": lists[kind](value=values)})

    def write(path, part, compression=""):
        path.parent.mkdir(exist_ok=True)
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for file, label in part:
                features = {
                    "image/encoded": feature("bytes", file.read_bytes()),
                    "image/class/label": feature("int64", label + 1),
                    "image/class/text": feature("bytes", CLASSES[label].encode()),
                    "image/filename": feature("bytes", file.name.encode()),
                    "image/object/bbox/xmin": feature("float", 0.25, label),
                    "debt": feature("int64", -label - 1),
                    "nothing": feature("float"),
                }
                example = tf.train.Example(features=tf.train.Features(feature=features))
                writer.write(example.SerializeToString(deterministic=True))

    write(FIXTURES / "classic/train-00000-of-00002", samples()[:4])
    write(FIXTURES / "classic/train-00001-of-00002", samples()[4:])
    write(FIXTURES / "classic/validation-00000-of-00001", samples()[2:])
    write(FIXTURES / "classic.tfrecord.gz", samples(), "GZIP")

    class Tiny(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "image": tfds.features.Image(encoding_format="jpeg"),
                "label": tfds.features.ClassLabel(names=CLASSES),
                "file_name": tfds.features.Text(),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for n, (file, label) in enumerate(samples()):
                yield n, {"image": str(file), "label": label, "file_name": file.name}

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    with tempfile.TemporaryDirectory() as folder:
        builder = Tiny(data_dir=folder)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
        shutil.copytree(builder.data_dir, FIXTURES / "tfds", dirs_exist_ok=True)


def webdataset():
    import webdataset as wds

    (FIXTURES / "shards").mkdir(exist_ok=True)
    options = {"mtime": 0, "format": 0}
    with (
        wds.ShardWriter(str(FIXTURES / "shards/part-%03d.tar"), maxcount=4, **options) as shards,
        wds.TarWriter(str(FIXTURES / "shard.tar.gz"), **options) as whole,
    ):
        for file, label in samples():
            for writer in (shards, whole):
                values = {"jpg": file.read_bytes(), "cls": label, "json": {"kind": CLASSES[label]}}
                writer.write({"__key__": file.stem, **values})


def parquet():
    import datasets

    columns = {
        "image": [{"bytes": file.read_bytes(), "path": file.name} for file, _ in samples()],
        "label": [label for _, label in samples()],
    }
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=CLASSES))
    datasets.Dataset.from_dict(columns, features).to_parquet(
        FIXTURES / "images.parquet", batch_size=4
    )


if __name__ == "__main__":
    {"images": images, "tfrecord": tfrecord, "webdataset": webdataset, "parquet": parquet}[
        sys.argv[1]
    ]()
