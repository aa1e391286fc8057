import io
import shutil

import numpy as np
import pandas as pd
import pytest

import loaders
from loaders import Dataset, Loader, LoaderError, LoaderWarning, Table
from tests.sources.common import column, tree
from tests.support import VAL, write

PLAIN = "id,species\n010,chêne\n007,red oak\n008,chêne\n"


@pytest.fixture
def table(tmp_path):
    tree(tmp_path / "images", "007.png", "008.jpg", "010.png")

    def table(text, saved_as="utf-8", **options):
        (tmp_path / "a.csv").write_bytes(text.encode(saved_as))
        return Table(tmp_path / "a.csv", **{"root": tmp_path / "images"} | options)

    return table


def assert_plain(data):
    got = [(image.max(), data.classes[label]) for image, label in data]
    assert got == [(2, "chêne"), (0, "red oak"), (1, "chêne")]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",,\n,,,\n\n"),
        PLAIN.replace("\n0", "\n").replace("\n0", "\n"),
        PLAIN.replace("\n0", "\n000"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Trees of 2024\n\n" + PLAIN,
        "Trees; a survey,\n,\n" + PLAIN,
        PLAIN.partition("\n")[2],
        "Trees\n" + PLAIN.partition("\n")[2],
        ",id,species\n7,10.0,chêne\n8,7.0,red oak\n10,8.0,chêne\n",
        '"species","file"\n"chêne","images\\010.PNG"\n"red oak","./007.png"\n"chêne",="008"\n',
        "010.png chêne\n007.png  red oak\n008.jpg chêne",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text):
    assert_plain(table(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings_are_recognised(table, encoding):
    assert_plain(table(PLAIN, encoding))


def test_other_encodings_are_not_guessed_silently(table):
    with pytest.warns(LoaderWarning, match="Windows-1252, as in 'chêne'"):
        assert_plain(table(PLAIN, "cp1252"))
    assert table("id,x\n7,松\n", "shift_jis", encoding="shift_jis").classes == ["松"]
    with pytest.raises(LoaderError, match="not ascii text"):
        table(PLAIN, encoding="ascii")


def test_dataframes_and_tables_without_a_root(table, tmp_path):
    frame = pd.read_csv(io.StringIO(PLAIN))
    assert_plain(Table(frame, tmp_path / "images"))
    assert column(Table(frame.iloc[[2, 1]], tmp_path / "images"), "source_name") == ["8", "7"]
    frame.to_parquet(tmp_path / "a.parquet")
    assert_plain(Table(tmp_path / "a.parquet"))
    assert_plain(table(PLAIN, root=None))
    with pytest.raises(LoaderError, match="Give their folder as root"):
        Table(frame)


@pytest.mark.parametrize(
    ("text", "options", "labels", "classes"),
    [
        ("id,y\n7,0\n8,12", {}, [0, 12], None),
        ("id,y\n7,TRUE\n8,false", {}, [1, 0], None),
        ("id,y\n7,2.0\n8,0.0", {"label_type": "int"}, [2, 0], None),
        ("id,y\n7,1.5\n8,-2e3", {}, [1.5, -2000.0], None),
        ("id;y\n7;1,500\n8;2", {}, [1.5, 2.0], None),
        ("id,y\n7,a cat\n8,a dog", {"label_type": "text"}, ["a cat", "a dog"], None),
        ("id,y\n7,30\n8,4", {"label_type": "class", "class_order": "numeric"}, [1, 0], ["4", "30"]),
        ("id,dog,cat\n7,0,1\n8,1.0,0", {}, [1, 0], ["dog", "cat"]),
        ("id,dog,cat\n7,1,1\n8,0,0", {}, [[1, 1], [0, 0]], ["dog", "cat"]),
        ("id,y\n7,haze water\n8,", {"label_type": "multi"}, [[1, 1], [0, 0]], ["haze", "water"]),
        (
            "id,y\n7,red oak|elm\n8,red oak",
            {"label_type": "multi"},
            [[1, 1], [0, 1]],
            ["elm", "red oak"],
        ),
        ("id,x,y,z\n7,0.5,3,a\n8,1,4,b", {"label": ["y", "X"]}, [[3, 0.5], [4, 1]], None),
        ("id,y\n7,b\n8,c", {"classes": ["c", "a", "b"]}, [2, 0], ["c", "a", "b"]),
    ],
)
def test_kinds_of_label(table, tmp_path, text, options, labels, classes):
    data = table(text, **options)
    for source in (data, Dataset(write(data, tmp_path / "a"))):
        [(_, got)] = Loader(source, 2)
        got = got if isinstance(got, list) else got.tolist()
        assert (got, type(got[0]), source.classes) == (labels, type(labels[0]), classes)


def test_a_val_table_that_looks_one_hot_follows_its_train_table(table):
    train = table("id,a,b,c\n7,1,1,0\n8,0,0,1")
    np.testing.assert_equal(column(table("id,c,a\n7,1,0", classes=train)), [[0, 0, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label,species\n7,0,oak", "label could be 'label', 'species'"),
        ("a,b\n7,8\n8,10", "images could be named by 'a', 'b'"),
        ("id,y\n7,1\n8,2\n10,three", "line 4 has 'three'"),
        ('id,y\n7,"1,234"\n8,"5,678"', "line 2 has '1,234'"),
        ("id,y\n7,oak\n8,oak,red", "Line 3 .* has 3 cells"),
        ('id,y\n7,"oak\n8,elm\n', "never closed"),
        ("id,y,y\n7,1,0", "two columns called 'y'"),
        ("id,y\n99,oak", "No cell names an image.*007.png"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(table, text, message):
    with pytest.raises(LoaderError, match=message):
        table(text)


def test_a_dataframe_with_a_column_twice_is_refused(tmp_path):
    frame = pd.DataFrame([[7, 0, 1], [8, 1, 0]], columns=["id", "y", "y"])
    with pytest.raises(LoaderError, match="two columns called 'y'"):
        Table(frame, tree(tmp_path, "7.png", "8.png"))


def test_name_and_extra_columns_are_not_labels(table):
    with pytest.warns(LoaderWarning, match="line 4 has '12a'"):
        data = table("id,Title,bed\n7,a,12\n8,b,13\n10,c,12a", name="title", extra="bed")
    assert list(data.fields) == ["image", "bed"]
    assert (column(data, "source_name"), column(data, "bed")) == (list("abc"), ["12", "13", "12a"])


def test_an_id_never_takes_another_folders_file(tmp_path):
    root = tree(tmp_path, "train/1.png", "test/1.png", "test/2.png")
    with pytest.raises(LoaderError, match=r"'1' could be 'test/1.png', 'train/1.png'"):
        Table(pd.DataFrame({"id": [1]}), root)
    with pytest.raises(LoaderError, match=r"train/2.*has no such image"):
        list(Table(pd.DataFrame({"id": ["train/1", "train/2"]}), root))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_the_root_may_be_an_archive_with_splits(tmp_path, kind):
    root = tree(tmp_path / "in", "train/1.png", "test/1.png")
    data = Table(pd.DataFrame({"id": ["test/1", "train/1"]}), shutil.make_archive(root, kind, root))
    assert [image.max() for (image,) in data] == [1, 0]


def test_doubtful_classes_get_a_notice(table):
    with pytest.warns(LoaderWarning, match="label_type='multi'"):
        table("id,y\n7,a b\n8,a\n10,b")
    for twin in ("Chêne", "chêne.", "che\u0302ne", "\uff43hêne"):
        with pytest.warns(LoaderWarning, match=f"has the classes .*'{twin}'"):
            table(f"id,y\n7,{twin}\n8,chêne")


def test_rows_without_an_image_or_a_label_are_bad_samples(table, tmp_path):
    data = table("id,y\n6,0\n7,\n8,5\n")
    summary = loaders.write(data, tmp_path / "a", on_error="skip")
    assert [(name, why[-8:]) for name, why in summary.skipped] == [
        ("6", "ch image"),
        ("7", "no label"),
    ]
    with pytest.raises(LoaderError, match="no such image"):
        list(Loader(data, fields=["label"]))


def test_a_first_row_without_an_image_is_never_lost_silently(table):
    data = table("y,id\noak,6\nelm,7\n")
    assert (len(data), data.classes) == (2, ["elm", "oak"])
    with pytest.warns(LoaderWarning, match="Line 2 .*'alpha', 'oak', is taken as the header"):
        table("id,y\nalpha,oak\n7,elm\n")
    assert_plain(table("Trees,a survey\n" + PLAIN, image="id"))


def test_folds_and_a_submission_stay_aligned_around_a_corrupt_image(tmp_path):
    ids = [f"{n:04}" for n in np.random.default_rng(0).permutation(12)]
    root = tree(tmp_path / "images", *(f"{id}.png" for id in ids))
    (root / f"{ids[4]}.png").write_bytes(b"")
    frame = pd.DataFrame({"id": ids, "target": range(12), "fold": np.arange(12) % 3})
    path = write(
        Table(frame, root, label="target", extra="fold"),
        tmp_path / "a",
        write_mode="raw",
        on_error="skip",
    )

    folds, predictions = np.array(column(path, "fold")), {}
    for fold in range(3):
        fields = ["image", "label", "source_name", "source_position"]
        for images, labels, names, rows in Loader(
            path, 3, indices=np.flatnonzero(folds == fold), fields=fields, order="random"
        ):
            assert (frame.fold[rows.tolist()] == fold).all()
            assert labels.tolist() == rows.tolist()
            predictions.update(zip(names, images[:, 0, 0, 0].tolist(), strict=True))
    assert frame.id.map(predictions).fillna(-1).tolist() == [0, 1, 2, 3, -1, *range(5, 12)]


def test_a_label_that_is_mended_during_an_interrupted_write_is_written(tmp_path):
    def stop(done, total):
        if done > 120:
            raise KeyboardInterrupt

    root, frame = tree(tmp_path / "in", "a.png"), pd.DataFrame({"id": ["a"] * 200, "y": 0})
    options = {"fields": {"image": loaders.fields.Image(1)}, "shard_samples": 50}
    with pytest.raises(KeyboardInterrupt):
        loaders.write(Table(frame, root), tmp_path / "out", progress=stop, **options)
    frame.loc[1, "y"] = 5
    assert column(write(Table(frame, root), tmp_path / "out", **options))[:3] == [0, 5, 0]


def test_public_tables(reference_data, tmp_path):
    kaggle = reference_data / "formats/csv/datumaro-kaggle"
    for name in ("ann.csv", "ann_wo_ext.csv"):
        single, multi = (
            Table(kaggle / kind / name) for kind in ("image_csv", "image_csv_multi_label")
        )
        assert [single.classes[n] for n in column(single)] == list(
            pd.read_csv(kaggle / "image_csv" / name).label_name
        )
        wanted = pd.read_csv(kaggle / "image_csv_multi_label" / name, index_col=0)
        assert (multi.classes, np.array(column(multi)).tolist()) == (
            list(wanted),
            wanted.to_numpy().tolist(),
        )

    weeds = reference_data / "formats/csv/deepweeds/labels.csv"
    wanted = pd.read_csv(weeds)
    for name in wanted.Filename:
        (tmp_path / name).touch()
    with pytest.raises(LoaderError, match="'Label', 'Species'"):
        Table(weeds, tmp_path)
    assert Table(weeds, tmp_path, label="Label")._source.labels().tolist() == list(wanted.Label)


def test_an_extra_column_of_numbers_with_one_odd_cell_names_it(tmp_path):
    rows = ["id;label;weight", "cat/00;cat;1,5", "cat/01;cat;1.200,5", "rocket/00;rocket;2"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.warns(LoaderWarning, match=r"'weight'.*line 3 has '1.200,5'.*read as text"):
        table = Table(tmp_path / "a.csv", VAL, label="label", extra="weight")
    assert [weight for _, _, weight in table] == ["1,5", "1.200,5", "2"]


@pytest.mark.parametrize("label_type", [None, "class", "multi", "text"])
def test_a_label_column_that_is_empty_gets_a_notice(tmp_path, label_type):
    (tmp_path / "a.csv").write_text("id,target\ncat/00,\ncat/01,\n")
    for table in (tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv")):
        with pytest.warns(LoaderWarning, match=r"'target'.*is empty in every row.*label=False"):
            assert list(Table(table, VAL, label="target", label_type=label_type).fields) == [
                "image"
            ]
        assert list(Table(table, VAL, label=False).fields) == ["image"]


def test_labels_that_are_all_missing_are_never_dropped_in_silence(tmp_path):
    (tmp_path / "a.csv").write_text("id,target\ncat/00,NA\ncat/01,NA\n")
    with pytest.warns(LoaderWarning, match="gives no labels"):
        assert list(Table(tmp_path / "a.csv", VAL).fields) == ["image"]
    pd.DataFrame({"image": [(VAL / "cat/00.jpg").read_bytes()], "kind": [None]}).to_parquet(
        tmp_path / "a.parquet"
    )
    with pytest.warns(LoaderWarning, match="is empty in every row"):
        Dataset(tmp_path / "a.parquet", label="kind")
