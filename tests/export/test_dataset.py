import subprocess
import sys
from collections import Counter

import pytest
from folders import lay_out, refusal, shown

from conftest import draw_classes, run
from skinedge import SkinedgeError
from skinedge_export.data.dataset import DataOptions, Findings, for_evaluation, for_training, read_datasets
from skinedge_export.data.split import split


def read(*folders, labels=None):
    findings = Findings()
    return {sample.id: sample for sample in read_datasets(folders, DataOptions(labels), findings)}, "\n".join(
        findings.lines()
    )


HAM = {
    "HAM10000_metadata": "lesion_id,image_id,dx\nH1,ISIC_0000001,mel\nH1,ISIC_0000002,mel\nH2,"
    "ISIC_0000003,nv\nH3,ISIC_0000004,nv\nH4,ISIC_0000009,nv\n",
    "pairs.csv": "image_a,image_b\nISIC_0000003,ISIC_0000004\n",
    "part_1/ISIC_0000001.jpg": "",
    "part_1/ISIC_0000002.jpg": "",
    "part_2/ISIC_0000003.jpg": "",
    "part_2/ISIC_0000004.jpg": "",
    "part_2/stray.jpg": "",
    "masks/ISIC_0000001_segmentation.png": "",
}


def test_ham10000_as_published(tmp_path):
    samples, findings = read(lay_out(tmp_path, HAM))
    one, two, three, four = samples.values()
    assert [sample.label for sample in samples.values()] == ["mel", "mel", "nv", "nv"]
    assert one.group == two.group != three.group == four.group
    assert one.mask.name == "ISIC_0000001_segmentation.png"
    assert "no picture (1): isic_0000009" in findings and "stray.jpg" in findings


def test_datasets_together_count_a_shared_picture_once_and_merge_spellings(tmp_path):
    folders = {"Melanoma/ISIC_0000001.jpg": "", "Melanoma/new.jpg": "", "Melanoma/ISIC_0000003.jpg": ""}
    samples, findings = read(lay_out(tmp_path / "a", HAM), lay_out(tmp_path / "b", folders))
    assert Counter(sample.label for sample in samples.values()) == {"mel": 3, "nv": 1}
    assert "conflicting labels (1)" in findings and "Counted once" in findings


def test_class_folders_keep_their_names_and_their_test_folder(tmp_path):
    files = {
        f"{part}/{label}/{part}{label}{n}.jpg": ""
        for part in ("train", "test")
        for label in "AB"
        for n in range(5)
    }
    parts = split(list(read(lay_out(tmp_path, files))[0].values()), None, 0, Findings())
    assert {sample.id[:4] for sample in parts["test"]} == {"test"} and len(parts["test"]) == 10
    assert sorted(sample.label for sample in parts["validation"]) == ["A", "B"]


def test_a_patient_is_one_group(tmp_path):
    table = "patient_id,lesion_id,img_id,label\nP1,1,a,x\nP1,2,b,y\nP2,3,c,x"
    a, b, c = read(lay_out(tmp_path, {"t.csv": table, "a.jpg": "", "b.jpg": "", "c.jpg": ""}))[0].values()
    assert a.group == b.group != c.group


@pytest.mark.parametrize("other", ["ISIC_0000002", "copy"])
def test_a_given_split_that_leaks_is_refused(tmp_path, other):
    lay_out(tmp_path / "a", HAM), lay_out(tmp_path / "b", {"mel/copy.jpg": "part_1/ISIC_0000001.jpg"})
    lay_out(tmp_path, {"split.csv": f"image_id,split\nISIC_0000001,train\n{other},test"})
    samples = list(read(tmp_path / "a", tmp_path / "b")[0].values())
    with pytest.raises(SkinedgeError, match=f"leaks.*{other}.jpg in test"):
        split(samples, tmp_path / "split.csv", 0, Findings())


def test_a_folder_without_labels_is_explained(tmp_path):
    with pytest.raises(SkinedgeError, match="folders named after classes"):
        read(lay_out(tmp_path, {"a.jpg": ""}))


@pytest.mark.parametrize(
    ("name", "counts"),
    [("isic2016", {"benign", "malignant"}), ("pad_ufes_20", {"akiec", "bcc", "bkl", "mel", "nv", "scc"})],
)
def test_real_datasets_read(real_data, name, counts):
    assert {sample.label for sample in read(real_data / name)[0].values()} == counts


def test_our_own_answers_are_never_taken_for_labels(tmp_path):
    answers = run("classify", draw_classes(tmp_path, 1), "--format", "csv", "--no-gate").stdout
    run("classify", tmp_path / "nv", "--explain", tmp_path / "nv" / "why", "--no-gate")
    samples, findings = read(lay_out(tmp_path, {"results.csv": answers}))
    assert [sample.label for sample in samples.values()] == ["mel", "nv", "vasc"]
    assert "a model's answers" in findings


def test_a_table_that_contradicts_a_class_folder_counts_only_if_asked_for(tmp_path):
    files = {"mel/a.jpg": "", "malignant/b.jpg": "", "batch/c.jpg": "", "t.csv": "id,dx\na,nv\nb,mel\nc,nv"}
    samples, findings = read(lay_out(tmp_path, files))
    assert {name: sample.label for name, sample in samples.items()} == {"b": "mel", "c": "nv"}
    assert "conflicting labels (1)" in findings
    assert read(tmp_path, labels=tmp_path / "t.csv")[0]["a"].label == "nv"


def test_ids_that_lost_their_leading_zeros_are_found_unless_ambiguous(tmp_path):
    files = {"001.jpg": "", "02.jpg": "", "002.jpg": "", "t.csv": "id,dx\n1,mel\n2,nv"}
    samples, findings = read(lay_out(tmp_path, files))
    assert list(samples) == ["001"] and "no picture (1): 2" in findings


FOLDERS = [f"{label}/{n}.jpg" for label in ("mel", "nv", "wart") for n in range(10)]


def test_the_text_shows_tables_columns_counts_and_what_is_left_out(tmp_path):
    result = run("dataset", lay_out(tmp_path, HAM | {"part_2/ISIC_0000004.jpg": b"\xff\xd8\xff"}))
    assert "HAM10000_metadata (pictures: image_id; classes: dx; lesion: lesion_id)" in result.stdout
    assert "3 pictures of 2 lesions" in result.stdout
    assert [line.split() for line in result.stdout.splitlines()[-3:]] == [
        ["class", "malignant", "train", "validation", "test"],
        ["mel", "yes", "2", "0", "0"],
        ["nv", "no", "1", "0", "0"],
    ]
    assert "unreadable (1)" in result.stderr and "with no label (1)" in result.stderr


def test_an_unknown_class_needs_the_list_of_malignant_ones(tmp_path):
    assert "are malignant: wart." in refusal(tmp_path, FOLDERS)
    for named, expected in ("Melanoma", {"mel"}), ("mel,wart", {"mel", "wart"}), ("", set()):
        found = shown(tmp_path, {}, "--malignant", named)
        assert {record["label"] for record in found.values() if record["malignant"]} == expected
    assert "--malignant leaves out cancers, which will count as benign (1): mel" in found.said
    assert "the classes are mel, nv, wart" in refusal(tmp_path, {}, "--malignant", "bcc")
    assert "no class may be named unusable" in refusal(tmp_path, ["Unusable/1.jpg"])


def test_one_class_is_refused(tmp_path):
    assert "two classes or more" in refusal(tmp_path, FOLDERS[:3])


def test_training_takes_a_models_classes_and_can_merge_them_and_leave_pictures_out(tmp_path):
    found = for_training(
        [lay_out(tmp_path, FOLDERS)],
        DataOptions(),
        binary=True,
        known_classes=["Wart"],
        known_malignant=["Wart"],
        readable=lambda samples, findings: {sample.path for sample in samples if sample.id != "0"},
    )
    assert (found.classes, found.malignant) == (["benign", "malignant"], ["malignant"])
    assert Counter(sample.label for sample in found.samples) == {"benign": 9, "malignant": 18}


def test_an_evaluation_keeps_an_unknown_class_unjudged_and_takes_a_splits_test_part(tmp_path):
    data = lay_out(tmp_path / "data", FOLDERS)
    samples = for_evaluation([data], DataOptions()).samples
    assert len(samples) == 30
    assert {s.label: s.malignant for s in samples} == {"mel": True, "nv": False, "wart": None}
    lay_out(tmp_path, {"split.csv": "image_id,split,path\n1,test,mel/1.jpg\n1,train,nv/1.jpg"})
    (sample,) = for_evaluation([data], DataOptions(split=tmp_path / "split.csv")).samples
    assert sample.path == data / "mel/1.jpg"


def test_the_command_imports_no_training_framework(tmp_path):
    arguments = ["-X", "importtime", "-m", "skinedge", "dataset", lay_out(tmp_path, FOLDERS[:20])]
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "PIL" in imported and not imported & {"tensorflow", "keras", "sklearn", "torch"}
