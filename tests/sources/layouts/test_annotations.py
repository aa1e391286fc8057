"""Published datasets of boxes and masks, against their own libraries and torchvision."""

import json

import numpy as np
import pytest
import tifffile
import torchvision
from PIL import Image
from pycocotools.coco import COCO

import loaders
import workbench as wb
from loaders import Dataset, LoaderError
from loaders import transforms as T
from tests.sources.layouts.common import (
    HEIGHT,
    WIDTH,
    every_form,
    follow_the_notice,
    items,
    mask_ids,
    packed,
    palette_mask,
    photo,
    put,
)
from tests.support import encoded, write
from tests.widgets.user import User


def coco_json(names):
    def thing(id, image, category, box, is_crowd=0):
        left, top, width, height = box
        outline = [[left, top, left + width, top, left, top + height]]
        crowd = {"counts": [30, 10, HEIGHT * WIDTH - 40], "size": [HEIGHT, WIDTH]}
        found = {"id": id, "image_id": image, "category_id": category, "bbox": box}
        return found | {"iscrowd": is_crowd, "segmentation": crowd if is_crowd else outline}

    images = [{"id": id, "file_name": name} for id, name in zip((9, 4, 7), names, strict=True)]
    return json.dumps(
        {
            "images": [image | {"height": HEIGHT, "width": WIDTH} for image in images],
            "annotations": [
                thing(1, 9, 18, [2, 3, 20.5, 10]),
                thing(2, 4, 1, [5, 5, 8, 9]),
                thing(3, 9, 1, [25, 1, 10, 20]),
                thing(4, 4, 18, [1, 6, 1, 10], is_crowd=1),
            ],
            "categories": [{"id": 18, "name": "dog"}, {"id": 1, "name": "person"}],
        }
    )


COCO_ITEMS = [
    (2, [[5, 5, 13, 14, 0]]),
    (3, []),
    (1, [[2, 3, 22.5, 13, 1], [25, 1, 35, 21, 0]]),
]


@pytest.fixture
def coco(tmp_path):
    files = {"test2017/9.jpg": photo(9)}
    for split in ("train2017", "val2017"):
        files |= {f"{split}/{n}.jpg": photo(n) for n in (1, 2, 3)}
        files[f"annotations/instances_{split}.json"] = coco_json(["1.jpg", "2.jpg", "3.jpg"])
    captions = json.loads(coco_json(["1.jpg", "2.jpg", "3.jpg"]))
    captions["annotations"] = [{"id": n, "image_id": 4, "caption": "ab"[n]} for n in (0, 1)]
    del captions["categories"]
    for split in ("train2017", "val2017"):
        files[f"annotations/captions_{split}.json"] = json.dumps(captions)
    return put(tmp_path / "coco", files)


@every_form
def test_coco(coco, form):
    data = packed(coco, form)
    with pytest.raises(LoaderError, match="holds the splits test2017, train2017, val2017"):
        Dataset(data)
    val = Dataset(data, split="val")
    assert (items(val), val.classes) == (COCO_ITEMS, ["person", "dog"])
    assert items(Dataset(data, split="test")) == [(9,)]


def test_cocos_order_masks_and_captions_are_those_of_its_library(coco):
    file = coco / "annotations" / "instances_val2017.json"
    theirs, library = torchvision.datasets.CocoDetection(coco / "val2017", file), COCO(file)
    ours = Dataset(coco, split="val", extra=["mask", "captions"])
    for (image, _, mask, _), (their_image, things) in zip(ours, theirs, strict=True):
        wanted = np.zeros((HEIGHT, WIDTH))
        for thing in things:
            wanted[library.annToMask(thing) > 0] = {1: 1, 18: 2}[thing["category_id"]]
        assert np.array_equal(image, their_image)
        assert np.array_equal(mask, wanted)
    assert [item[-1] for item in ours] == [["a", "b"], [], []]
    assert Dataset(file.with_name("captions_val2017.json"))[0][1] == ["a", "b"]


def test_coco_by_its_other_paths(coco, tmp_path):
    plain, whole = follow_the_notice(coco / "val2017")
    assert (items(plain), items(whole)) == ([(1,), (2,), (3,)], COCO_ITEMS)
    file = coco / "annotations" / "instances_val2017.json"
    assert items(Dataset(file)) == COCO_ITEMS
    assert items(Dataset(file, root=packed(coco / "val2017", "zip"))) == COCO_ITEMS

    export = put(tmp_path / "export" / "train", {f"{n}.jpg": photo(n) for n in (1, 2, 3)})
    put(export, {"_annotations.coco.json": file.read_text()})
    assert items(follow_the_notice(export.parent)[1]) == COCO_ITEMS


def test_given_classes_apply_to_boxes(coco):
    data = Dataset(coco, split="val", classes=["cat", "dog", "person"], extra="mask")
    _, boxes, mask = data[2]
    assert (boxes[:, 4].tolist(), np.unique(mask).tolist()) == ([1, 2], [0, 2, 3])


def test_the_loader_gives_the_same_boxes_from_coco_and_from_its_record_file(coco, tmp_path):
    data = Dataset(coco, split="val", extra="mask")
    recipe = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    records = write(data, tmp_path / "a", write_mode="original")
    [direct], [stored] = (loaders.Loader(s, 3, transforms=recipe, seed=0) for s in (data, records))
    assert [own.tolist() for own in direct[1]] == [own.tolist() for own in stored[1]]
    assert np.array_equal(direct[2], stored[2])
    assert Dataset(records).classes == ["person", "dog"]


def test_an_exif_turn_between_an_image_and_its_boxes_is_named(coco):
    exif = Image.Exif()
    exif[0x0112] = 6
    put(coco, {"val2017/2.jpg": photo(2, exif=exif)})
    with pytest.raises(LoaderError, match=r"2\.jpg.*40 x 24.*24 x 40.*EXIF.*upright=False"):
        Dataset(coco, split="val")[0]
    assert items(Dataset(coco, split="val", upright=False)) == COCO_ITEMS


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "is not valid JSON, or is cut short"),
        (lambda text: text.replace('"bbox"', '"box"'), "it lacks 'bbox'"),
        (lambda text: text.replace(".jpg", "x.jpg"), "has none of the 3 images"),
    ],
)
def test_a_damaged_coco_file_is_named_in_a_few_lines(coco, damage, message):
    file = coco / "annotations" / "instances_val2017.json"
    file.write_text(damage(file.read_text()))
    with pytest.raises(LoaderError, match=message) as error:
        Dataset(coco, split="val")
    assert len(str(error.value)) < 300


def test_the_workbench_says_what_it_understood(coco, tmp_path, untimed, capsys):
    options = {"write_mode": "jpg", "num_workers": 1, "rounds": 1, "crop_size": 16}
    study = wb.sweep(coco, scratch=tmp_path, **options)
    said = "It is read as COCO's layout. The labels come from instances_train2017.json, less 1"
    assert said in " ".join(capsys.readouterr().err.split())
    bench = wb.Workbench(study, out=tmp_path / "out")
    assert User(bench).open("data").text(".understood").startswith(said)
    bench.close()


YOLO_ITEMS = [(1, [[15, 6, 25, 18, 1], [4, 6, 20, 12, 0]]), (2, []), (3, [])]


def yolo_files(images, labels):
    files = {f"{images}/{n}.jpg": photo(n) for n in (1, 2, 3)}
    lines = "1 0.5 0.5 0.25 0.5\r\n0 0.1 0.25 0.5 0.25 0.3 0.5\r\n"
    return files | {f"{labels}/1.txt": lines, f"{labels}/2.txt": ""}


@every_form
@pytest.mark.parametrize(
    ("images", "config"),
    [
        (
            "images/{}",
            "path: /else/where\ntrain: images/train\nval: images/val\nnames: {1: b, 0: a}",
        ),
        ("{}/images", "train: ../train/images\nval: ../val/images\nnc: 2\nnames: ['a', 'b']"),
        ("images/{}", "train: train.txt\nval: val.txt\nnames: [a, b]"),
        ("images/{}", None),
    ],
)
def test_yolo(tmp_path, form, images, config):
    files = {"data.yaml": config} if config else {"classes.txt": "a\nb\n"}
    for split in ("train", "val"):
        folder = images.format(split)
        files |= yolo_files(folder, folder.replace("images", "labels"))
        files[f"{split}.txt"] = "".join(f"./{folder}/{n}.jpg\n" for n in (1, 2, 3))
    root = put(tmp_path / "signs", files)
    data = Dataset(packed(root, form), split="val")
    assert (items(data), data.classes) == (YOLO_ITEMS, ["a", "b"])
    if config and form == "folder":
        assert items(Dataset(root / "data.yaml", split="train")) == YOLO_ITEMS
        assert items(follow_the_notice(root / images.format("val"))[1]) == YOLO_ITEMS


def test_yolos_labels_among_the_images(tmp_path):
    plain, whole = follow_the_notice(put(tmp_path, yolo_files(".", ".") | {"obj.names": "a\nb"}))
    assert (len(plain), items(whole), whole.classes) == (3, YOLO_ITEMS, ["a", "b"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 20 12 10 6", "not in shares of the image's sides"),
        ("2 .5 .5 .1 .1", "the class 2, which is not among the names"),
        ("0 .5 .5 .1", "is no class with a box"),
        ("0 .5 .5 -.1 .1", "a negative side"),
        ("0 .5 nan .1 .1", "no number"),
    ],
)
def test_a_bad_line_of_yolo_makes_a_bad_sample(tmp_path, line, message):
    put(tmp_path, yolo_files("images", "labels") | {"labels/2.txt": line, "classes.txt": "a\nb"})
    with pytest.raises(LoaderError, match=rf"2\.jpg.*{message}"):
        Dataset(tmp_path)[1]


def voc_xml(*names):
    box = "<bndbox><xmin>3</xmin><ymin>1</ymin><xmax>20</xmax><ymax>10</ymax></bndbox>"
    part = f"<part><name>hand</name>{box.replace('20', '5')}</part>"
    things = "".join(f"<object><name>{name}</name>{part}{box}</object>" for name in names)
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>{size}{things}</annotation>"


@pytest.fixture
def voc(tmp_path):
    files = {f"JPEGImages/2007_{n}.jpg": photo(n) for n in (1, 2, 3)}
    files |= {f"SegmentationClass/2007_{n}.png": palette_mask(n) for n in (1, 2)}
    files |= {f"SegmentationObject/2007_{n}.png": palette_mask(9) for n in (1, 2)}
    things = {1: ["dog", "cat"], 2: ["dog"], 3: []}
    files |= {f"Annotations/2007_{n}.xml": voc_xml(*names) for n, names in things.items()}
    lists = {
        "Segmentation/train": "1",
        "Segmentation/val": "2",
        "Main/train": "13",
        "Main/val": "2",
    }
    for name, numbers in lists.items():
        files[f"ImageSets/{name}.txt"] = "".join(f"2007_{n}\n" for n in numbers)
    return put(tmp_path / "VOCdevkit" / "VOC2012", files).parent


@every_form
def test_vocs_masks(voc, form):
    for split in ("train", "val"):
        theirs = torchvision.datasets.VOCSegmentation(voc.parent, image_set=split)
        wanted = items((image, np.array(mask)) for image, mask in theirs)
        assert items(Dataset(packed(voc, form), split=split)) == wanted


def test_vocs_boxes_count_in_the_training_classes(voc):
    train, val = (Dataset(voc, split=split, label="boxes") for split in ("train", "val"))
    assert items(train) == [(1, [[2, 0, 20, 10, 1], [2, 0, 20, 10, 0]]), (3, [])]
    assert (items(val), val.classes) == ([(2, [[2, 0, 20, 10, 1]])], ["cat", "dog"])
    both = Dataset(voc, split="train", extra="boxes", mask="SegmentationObject")
    assert (list(both.fields), both[0][1][5, 8]) == (["image", "mask", "boxes"], 9)


def test_vocs_xml_among_the_images(tmp_path):
    _, whole = follow_the_notice(put(tmp_path, {"a.jpg": photo(1), "a.xml": voc_xml("cat")}))
    assert items(whole) == [(1, [[2, 0, 20, 10, 0]])]


@pytest.mark.parametrize(
    "mask", ["masks/{}.png", "masks/{}_mask.png", "annotations/trimaps/{}.png"]
)
def test_a_folder_of_masks_is_no_class(tmp_path, mask):
    for n in (1, 2):
        put(tmp_path, {f"images/{n}.jpg": photo(n), mask.format(n): palette_mask(n)})
    assert items(Dataset(tmp_path)) == [(n, mask_ids(n).tolist()) for n in (1, 2)]


def test_masks_that_are_deep_missing_or_in_colour(tmp_path):
    deep = mask_ids(7).astype(np.uint16) * 200
    colour = Image.new("RGB", (WIDTH, HEIGHT), "red")
    put(tmp_path, {f"images/training/{n}.jpg": photo(n) for n in (1, 2, 3)})
    put(tmp_path, {"annotations/training/1.png": encoded(Image.fromarray(deep), "PNG")})
    put(tmp_path, {"annotations/training/2.png": encoded(colour, "PNG")})
    summary = loaders.write(tmp_path, tmp_path / "a.records", on_error="skip")
    assert np.array_equal(Dataset(summary.path)[0][1], deep)
    (_, in_colour), (_, missing) = summary.skipped
    assert "one number per pixel" in in_colour
    assert "annotations has no mask for it" in missing


def test_an_exif_turn_between_an_image_and_its_mask_is_named(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    put(tmp_path, {"images/1.jpg": photo(1, exif=exif), "masks/1.png": palette_mask(1)})
    with pytest.raises(LoaderError, match=r"1\.jpg.*its mask.*EXIF.*upright=False"):
        next(iter(loaders.Loader(tmp_path, 1)))
    assert items(Dataset(tmp_path, upright=False)) == [(1, mask_ids(1).tolist())]


def test_deep_images_have_masks_too(tmp_path):
    bands = np.random.default_rng(0).random((HEIGHT, WIDTH, 5), np.float32)
    put(tmp_path, {"images/1.tif": b"", "masks/1.png": palette_mask(1)})
    tifffile.imwrite(tmp_path / "images" / "1.tif", bands, planarconfig="contig")
    [(images, masks)] = loaders.Loader(tmp_path, 1, transforms=[T.RandomHorizontalFlip(1)])
    assert np.array_equal(images[0].permute(1, 2, 0), bands[:, ::-1])
    assert np.array_equal(masks[0], mask_ids(1)[:, ::-1])


@pytest.mark.parametrize(
    ("keypoints", "config"), [(" .4 .4" * 12, "kpt_shape: [12, 2]"), (" .4 .4 2 0 0 0" * 4, "")]
)
def test_yolos_keypoints_are_no_outline(tmp_path, keypoints, config):
    files = {"images/1.jpg": photo(1), "labels/1.txt": f"0 .5 .5 .5 .5{keypoints}"}
    put(tmp_path, files | {"data.yaml": f"names: [a]\n{config}", "a_old.yaml": "names: [b]"})
    assert (items(Dataset(tmp_path)), Dataset(tmp_path).classes) == (
        [(1, [[10, 6, 30, 18, 0]])],
        ["a"],
    )


def test_cvats_export_for_yolo(tmp_path):
    files = yolo_files("obj_train_data", "obj_train_data") | {"obj.names": "a\nb"}
    put(tmp_path, files | {"train.txt": "".join(f"data/obj_train_data/{n}.jpg\n" for n in "123")})
    assert items(Dataset(tmp_path)) == YOLO_ITEMS


def test_a_coco_split_that_lists_fewer_classes_counts_in_those_of_training(coco):
    file = coco / "annotations" / "instances_val2017.json"
    document = json.loads(file.read_text())
    document["annotations"], document["categories"] = (
        document["annotations"][:1],
        [{"id": 18, "name": "dog"}],
    )
    file.write_text(json.dumps(document))
    assert items(Dataset(coco, split="val2017"))[2] == (1, [[2, 3, 22.5, 13, 1]])


@pytest.mark.parametrize(
    "names",
    [
        ("leftImg8bit/a.png", "gtFine/a_gtFine_labelIds.png"),
        ("ill/images/a.png", "ill/masks/a.png", "well/images/b.png"),
        ("1_sat.jpg", "1_mask.png"),
    ],
)
def test_masks_in_a_layout_that_is_not_known_get_a_notice(tmp_path, names):
    put(tmp_path, {name: palette_mask(1) if name == names[1] else photo(99) for name in names})
    with pytest.warns(loaders.LoaderWarning, match=f"such as {names[1]} look like masks"):
        Dataset(tmp_path)
