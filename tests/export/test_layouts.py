import pytest
from folders import MASK, lay_out, noise, refusal, shown

from skinedge_export.data.dataset import DataOptions, Findings, read_datasets


def read(folder):
    return read_datasets([folder], DataOptions(), Findings())


@pytest.mark.parametrize(
    ("train", "validation"),
    [
        ("train_dir/{}", "val_dir/{}"),
        ("base_dir/TrainSet/{}", "base_dir/validation data/{}"),
        ("Melanoma/train2020/images/{}", "Melanoma/valid-v2/images/{}"),
        ("my test of 3 May/training/clinic A/{}", "my test of 3 May/dev/clinic B/{}/patient 7"),
        ("{}/train", "{}/val"),
        ("train_{}", "{}_val"),
    ],
)
def test_folders_that_give_a_part_are_no_classes(tmp_path, train, validation):
    expected = {
        f"{folder.format(label)}/{part}{label}.jpg": (label, part)
        for part, folder in (("train", train), ("val", validation))
        for label in ("mel", "nv")
    }
    found = shown(tmp_path, list(expected))
    assert {name: (record["label"], record["part"]) for name, record in found.items()} == expected


@pytest.mark.parametrize("classes", [("mel", "nv"), ("mel", "Odd"), ("Odd", "Even"), ("1", "0")])
@pytest.mark.parametrize(
    "folders",
    [
        ["{}"],
        ["download/Skin cancer/{}"],
        ["images/{}/photos"],
        ["part_1/{}", "Part 2/{}"],
        ["north/{}", "south/{}"],
        ["2019/{}", "2020/{}"],
        ["{}/patient 1", "{}/patient 2"],
        ["ground_truth/{}"],
    ],
)
def test_folders_that_wrap_or_divide_are_no_classes(tmp_path, folders, classes):
    expected = {f"{folder.format(label)}/1.jpg": label for folder in folders for label in classes}
    assert shown(tmp_path, list(expected), "--malignant", classes[0]).column("label") == expected


def test_unknown_classes_are_found_below_folders_that_hold_the_same(tmp_path):
    files = [f"download/{site}/{label}/1.jpg" for site in ("north", "south") for label in "AB"]
    assert "are malignant: A, B." in refusal(tmp_path, files)


def test_a_folder_that_holds_everything_is_no_split(tmp_path):
    found = shown(tmp_path, [f"Test_Input/{label}/{n}.jpg" for label in ("mel", "nv") for n in range(10)])
    assert sorted(found.column("part").values()) == ["test"] * 2 + ["train"] * 16 + ["val"] * 2


def test_thumbnails_and_unlabelled_pictures_are_left_out(tmp_path):
    others = ["mel/@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "nv/thumbnails/b.jpg", "unlabeled/c.jpg", "cover.jpg"]
    assert sorted(shown(tmp_path, ["mel/a.jpg", "nv/b.jpg", *others])) == ["mel/a.jpg", "nv/b.jpg"]


@pytest.mark.parametrize(
    "mask",
    [
        "ground_truth/p{}.png",
        "masks/p{}.jpg",
        "Y/p{}.png",
        "images/p{}.png",
        "images/p{}_mask.png",
        "images/p{}-GT.bmp",
        "images/mask_p{}.png",
        "Segmentations/p{}_expert.png",
    ],
)
def test_masks_go_with_their_pictures(tmp_path, mask):
    files = {"images/p0.jpg": "", "images/p1.jpg": "", mask.format(0): MASK, mask.format(1): MASK}
    samples = read(lay_out(tmp_path, files | {"labels.csv": "image_id,label\np0,mel\np1,nv"}))
    assert [(s.path, s.mask) for s in samples] == [
        (tmp_path / f"images/p{n}.jpg", tmp_path / mask.format(n)) for n in range(2)
    ]


def test_masks_are_no_class_and_a_photo_with_a_masks_name_is_a_photo(tmp_path):
    files = {
        "mel/a.jpg": "",
        "nv/b.jpg": "",
        "nv/b_lesion.jpg": "",
        "masks/x.png": MASK,
        "mel/a_gt.png": MASK,
    }
    assert sorted(shown(tmp_path, files)) == ["mel/a.jpg", "nv/b.jpg", "nv/b_lesion.jpg"]


def test_pictures_of_one_name_get_their_own_masks_or_none(tmp_path):
    names = ["mel/1.jpg", "nv/1.jpg", "bcc/1.jpg", "mel/1_segmentation.png", "masks/nv/1_segmentation.png"]
    masks = {sample.label: sample.mask for sample in read(lay_out(tmp_path, names))}
    assert masks == {"mel": tmp_path / names[3], "nv": tmp_path / names[4], "bcc": None}


PARTS = {f"{part}/{n}.jpg": "" for part in ("train", "test") for n in range(2)}
TRAIN, TEST = "file_name,label\n0.jpg,nv\n1.jpg,mel", "file_name,label\n0.jpg,mel\n1.jpg,nv"


@pytest.mark.parametrize(
    "tables",
    [
        {"train/metadata.csv": TRAIN, "test/metadata.csv": TEST},
        {"train.csv": TRAIN, "test_labels.csv": TEST},
        {"labels/train/t.csv": TRAIN, "labels/test/t.csv": TEST},
        {"t.csv": "path,dx\ntrain/0.jpg,nv\ntrain/1.jpg,mel\n./test/0.jpg,mel\n/old/test/1.jpg,nv"},
        {"t.csv": "id,dx,split\n0,nv,train\n1,mel,train\n0,mel,test\n1,nv,test"},
    ],
)
def test_a_table_speaks_of_its_own_part(tmp_path, tables):
    assert shown(tmp_path, PARTS | tables).column("label") == dict(
        zip(PARTS, ["nv", "mel", "mel", "nv"], strict=True)
    )


@pytest.mark.parametrize(("own", "other"), [("train", "test"), ("north", "south")])
def test_a_table_never_labels_a_namesake_in_another_folder(tmp_path, own, other):
    files = {f"{own}/0.jpg": "", f"{own}/1.jpg": "", f"{other}/1.jpg": "", f"{other}/2.jpg": ""}
    assert sorted(shown(tmp_path, files | {f"{own}/t.csv": f"{TRAIN}\n2.jpg,nv"})) == list(files)[:2]


def test_a_name_that_fits_two_pictures_labels_them_only_if_they_are_one(tmp_path):
    files = {"x/0.jpg": "", "x/1.jpg": "", "x/2.jpg": "", "y/2.jpg": "", "t.csv": f"{TRAIN}\n2.jpg,nv"}
    found = shown(tmp_path, files | {"y/1.jpg": noise("x/1.jpg").resize((96, 96))})
    assert found.groups() == [["x/0.jpg"], ["x/1.jpg", "y/1.jpg"]]
    assert "fits several pictures" in found.said


def test_tables_named_after_parts_give_the_split(tmp_path):
    files = {f"images/{n}.jpg": "" for n in range(3)} | {"train.csv": TRAIN, "test.csv": "image,dx\n2,nv"}
    assert [name for name, part in shown(tmp_path, files).column("part").items() if part == "test"] == [
        "images/2.jpg"
    ]
