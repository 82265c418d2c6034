import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from conftest import draw_classes, run
from skinedge import SkinedgeError
from skinedge_export.data.dataset import DataOptions, Findings, Sample, read_datasets
from skinedge_export.data.split import split


def lay_out(folder, files):
    """A picture is noise, drawn from its name or from the text that is given for it."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith((".jpg", ".png")):
            noise = random.Random(content or name).randbytes(16 * 16 * 3)
            Image.frombytes("RGB", (16, 16), noise).save(folder / name)
        else:
            (folder / name).write_text(content)
    return folder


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


def samples_of(pairs):
    return [Sample(str(i), Path(), label, {}, "", group=str(group)) for i, (label, group) in enumerate(pairs)]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=1, max_size=80),
    st.integers(0, 9),
)
def test_a_split_loses_nothing_parts_no_group_and_trains_every_class(pairs, seed):
    samples = samples_of(pairs)
    parts = split(samples, None, seed, Findings())
    assert sorted(int(sample.id) for part in parts.values() for sample in part) == list(range(len(samples)))
    assert sum(len({sample.group for sample in part}) for part in parts.values()) == len(
        {g for _, g in pairs}
    )
    assert {sample.label for sample in parts["train"]} == {label for label, _ in pairs}
    assert parts == split(samples, None, seed, Findings())


def test_a_split_is_stratified_and_names_a_class_that_is_too_small():
    samples, findings = samples_of(zip("a" * 200 + "b" * 20 + "c", range(221), strict=True)), Findings()
    parts = split(samples, None, 0, findings)
    for part in ("validation", "test"):
        assert Counter(sample.label for sample in parts[part]) == {"a": 20, "b": 2}
    assert list(findings.lines()) == ["Classes too small to split, trained but not validated (1): c"]
    assert parts != split(samples, None, 1, Findings())


@given(st.integers(2, 5), st.integers(0, 9))
def test_folds_test_every_lesion_once_and_leave_a_given_test_alone(count, seed):
    samples = samples_of((label, f"{label}{n // 2}") for label in "ab" for n in range(30))
    samples[0].fields["split"] = "test"
    tested = []
    for which in range(count):
        parts = split(samples, None, seed, Findings(), (which, count))
        groups = [{sample.group for sample in part} for part in parts.values()]
        assert sum(map(len, groups)) == len(set.union(*groups)) == 29 and all(groups)
        tested += [int(sample.id) for sample in parts["test"]]
    assert sorted(tested) == list(range(2, 60))


@pytest.mark.parametrize(
    ("name", "counts"),
    [("isic2016", {"benign", "malignant"}), ("pad_ufes_20", {"akiec", "bcc", "bkl", "mel", "nv", "scc"})],
)
def test_real_datasets_read(real_data, name, counts):
    assert {sample.label for sample in read(real_data / name)[0].values()} == counts


def test_pictures_of_one_name_get_their_own_masks_or_none(tmp_path):
    names = ["mel/1.jpg", "nv/1.jpg", "bcc/1.jpg", "mel/1_segmentation.png", "masks/nv/1_segmentation.png"]
    samples = read_datasets([lay_out(tmp_path, dict.fromkeys(names, ""))], DataOptions(), Findings())
    masks = {sample.label: sample.mask for sample in samples}
    assert masks == {"mel": tmp_path / names[3], "nv": tmp_path / names[4], "bcc": None}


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
