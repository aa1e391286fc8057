"""TensorFlow runs in a process of its own, since it and Triton each bring an LLVM."""

import importlib.util
import re
import shutil
import textwrap

import numpy as np
import pytest

from loaders import Loader
from tests.sources.common import FIXTURES
from tests.support import AUGMENT, TRAIN, run_python

pytestmark = pytest.mark.slow

needs_tensorflow = pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow"), reason="no TensorFlow"
)


def test_numpy_batches_are_the_same_ones(records):
    [(images, labels)], [wanted] = (
        Loader(records, 160, transforms=AUGMENT).numpy(),
        Loader(records, 160, transforms=AUGMENT),
    )
    assert images.flags.c_contiguous
    np.testing.assert_equal(
        (images, labels), (wanted[0].permute(0, 2, 3, 1).numpy(), wanted[1].numpy())
    )


@needs_tensorflow
def test_keras_learns_from_it():
    code = """
        import sys, numpy as np, loaders, tensorflow as tf
        from loaders import transforms as T
        steps = [T.RandomResizedCrop(16), T.Normalize(0.5, 0.25)]
        options = {"batch_size": 24, "transforms": steps, "order": "random"}
        loader, twin = (loaders.Loader(sys.argv[1], **options) for _ in "ab")
        dataset = loader.tf_dataset()
        for _ in range(2):
            np.testing.assert_equal(list(dataset.as_numpy_iterator()), list(twin.numpy()))
        tf.keras.utils.set_random_seed(0)
        model = tf.keras.Sequential([
            tf.keras.layers.Conv2D(16, 3, activation="relu"),
            tf.keras.layers.GlobalAveragePooling2D(),
            tf.keras.layers.Dense(8, activation="softmax"),
        ])
        loss = "sparse_categorical_crossentropy"
        model.compile(tf.keras.optimizers.Adam(0.03), loss, metrics=["acc"])
        print(model.fit(dataset, epochs=10, verbose=0).history["acc"][-1])
        fields = ["image", "source_name"]
        views = loaders.Loader(sys.argv[1], 3, transforms=[T.FiveCrop(8)], fields=fields)
        crops, names = next(iter(views.tf_dataset()))
        assert (len(crops), crops[0].shape, names[0]) == (5, (3, 8, 8, 3), b"astronaut/00.jpg")
    """
    done = run_python(code, TRAIN)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.6


@needs_tensorflow
def test_the_rocal_guides_tensorflow_program_runs(reference_data, tmp_path):
    text = (reference_data.parent / "programs/rocal-integration.txt").read_text()
    imports = "\n".join(re.findall(r"^(?:from|import) amd.*", text, re.M)).replace(
        "amd.", "loaders."
    )
    start, inside = re.search(
        r"(trainPipe = .*?with trainPipe:\n)(.*?)trainPipe.build", text, re.S
    ).groups()
    for shard in (FIXTURES / "classic").glob("train-*"):
        shutil.copy(shard, tmp_path)
    code = f"""{imports}
import sys, tensorflow.compat.v1 as tf
TRAIN_BATCH_SIZE, RUN_ON_HOST, TRAIN_RECORDS_DIR = 3, True, sys.argv[1]
TFRecordReaderType, crop_size = 0, [10, 8]
featureKeyMap = {{key: key for key in ("image/encoded", "image/class/label", "image/filename")}}
{start}{textwrap.indent(inside, " ")}trainPipe.build()
assert tf.is_tensor(next(ROCALIterator(trainPipe))[0][0])
tf.compat.v1.disable_v2_behavior()
with tf.Session() as session:
    fed = tf.placeholder(tf.float32, (3, 8, 10, 3))
    for images, labels in ROCALIterator(trainPipe):
        assert 0.3 < session.run(tf.reduce_max(fed), {{fed: images}}) <= 1
        print(*labels)
"""
    done = run_python(code, tmp_path)
    assert (done.returncode, done.stdout.split()) == (0, list("112233")), done.stderr
