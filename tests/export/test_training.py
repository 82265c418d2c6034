import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from conftest import draw_classes, records, run
from skinedge.bundle import shipped
from skinedge_export.storage import Record


def test_train_export_classify(training, exporting, tmp_path):
    new = draw_classes(tmp_path, 5, first_seed=1000)
    results = records(run("classify", new, "--bundle", exporting[0], "--format", "json", "--no-gate"))
    truth = [Path(result["path"]).parent.name for result in results]
    assert [result["label"] for result in results] == truth
    for member in range(2):
        assert np.mean([r["members"][member]["label"] for r in results] == np.array(truth)) >= 0.8
    assert "too small to fit a referral threshold" in training[1].stderr
    assert all(result["refer"] for result in results)
    assert "refers every picture" in run("classify", new, "--bundle", exporting[0], "--no-gate").stdout


def test_the_run_records_its_split_and_malignant_classes(training):
    with (training[0] / "split.csv").open() as file:
        parts = [row["split"] for row in csv.DictReader(file)]
    assert [parts.count(part) for part in ("train", "validation", "test")] == [48, 6, 6]
    assert json.loads((training[0] / "run.json").read_text())["malignant"] == ["mel"]


@pytest.fixture
def again(training, drawn_data, tiny_recipe, tmp_path):
    """Train once more, into a copy of the finished run."""
    folder = shutil.copytree(training[0], tmp_path / "run")

    def train(*options, data=drawn_data, recipe=tiny_recipe, status=0):
        return run("train", data, "--out", folder, "--recipe", recipe, *options, status=status).stderr

    return folder, train


def test_one_member_is_trained_without_redoing_the_others(again, tiny_recipe, tmp_path):
    folder, train = again
    before = {path.stem: path.read_bytes() for path in folder.glob("members/*.safetensors")}
    (tmp_path / "new.toml").write_text(tiny_recipe.read_text().replace("trees = 8", "trees = 3"))
    assert "another recipe" in train(recipe=tmp_path / "new.toml", status=2)
    (tmp_path / "typo.toml").write_text(tiny_recipe.read_text().replace("v4_small", "v9"))
    assert "unknown backbone" in train("--member", "net", recipe=tmp_path / "typo.toml", status=2)
    assert (folder / "members" / "net.safetensors").exists()
    train("--member", "colours", "--malignant", "Melanoma,vasc", recipe=tmp_path / "new.toml")
    changed = [
        path.stem for path in folder.glob("members/*.safetensors") if path.read_bytes() != before[path.stem]
    ]
    assert changed == ["colours"]
    assert json.loads((folder / "run.json").read_text())["malignant"] == ["mel", "vasc"]


def test_resuming_with_other_data_or_wrong_options_is_refused(again, tmp_path):
    _, train = again
    assert "other pictures" in train(data=draw_classes(tmp_path / "other", 3, 500), status=2)
    assert "the classes are mel, nv, vasc" in train("--malignant", "bcc", status=2)
    assert "it has segmenter, net, colours, gate" in train("--member", "nett", status=2)


def test_a_run_goes_on_from_another_and_remembers_what_that_saw(training, drawn_data, tiny_recipe, tmp_path):
    options = [
        "--recipe",
        tiny_recipe,
        "--start-from",
        training[0],
        "--member",
        "net",
        "--out",
        tmp_path / "run",
    ]
    refusal = run("train", drawn_data, *options, "--set", "seed=1", status=2).stderr
    assert "has seen" in refusal and "validation pictures" in refusal
    changes = ["epochs=1", "learning_rate=1e-5", "frozen_blocks=15", "mixup=0.5", "averaging=true"]
    run("train", draw_classes(tmp_path / "new", 6, 700), *options, *(f"--set={change}" for change in changes))
    folders = (training[0], tmp_path / "run")
    before, after = (Record.load(folder / "members" / "net.safetensors") for folder in folders)
    np.testing.assert_allclose(after.arrays["head.weight"], before.arrays["head.weight"], atol=1e-3)
    assert after.facts["curve"][-1]["epoch"] == 16
    known, known_now = (set((folder / "seen.txt").read_text().split()) for folder in folders)
    assert known < known_now


def test_what_is_left_out_is_named_before_training(tiny_recipe, tmp_path):
    data = draw_classes(tmp_path / "data", 4, masks=True)
    (data / "mel" / "0.jpg").write_bytes(b"\xff\xd8\xff")
    (data / "nv" / "4_segmentation.png").write_bytes(b"")
    (data / "wart").mkdir()
    (data / "vasc" / "8.jpg").rename(data / "wart" / "8.jpg")
    options = ["--recipe", tiny_recipe, "--set", "backbone=none", "--out", tmp_path / "run"]
    assert "malignant: wart" in run("train", data, *options, status=2).stderr
    said = run("train", data, *options, "--malignant", "mel", status=2).stderr
    for finding in (
        r"unreadable \(1\).*0.jpg",
        "Masks left out.*4_seg",
        "too small to split.*wart",
    ):
        assert re.search(finding, said)


def test_a_cancer_that_is_left_benign_and_the_gates_own_label_are_told(tiny_recipe, tmp_path):
    data = draw_classes(tmp_path / "data", 1)
    options = ["train", data, "--recipe", tiny_recipe, "--set", "backbone=none", "--out", tmp_path / "run"]
    assert re.search("--malignant leaves out .*mel", run(*options, "--malignant", "vasc", status=2).stderr)
    (data / "nv").rename(data / "Unusable")
    assert "no class may be named unusable" in run(*options, status=2).stderr


def test_a_run_and_a_bundle_are_told_apart(tmp_path):
    assert "looks like a run" in run("info", "--bundle", shipped("run"), status=2).stderr
    assert "looks like a bundle" in run("export", shipped("bundle"), "--out", tmp_path, status=2).stderr


def test_a_folder_that_is_not_ours_is_left_alone(drawn_data, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    assert "not a skinedge run" in run("train", drawn_data, "--out", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("text", "cause"), [("members = [", "wrong"), ("members = []\nvotes = 1", "members")]
)
def test_a_wrong_recipe_is_explained(drawn_data, tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    assert (
        cause
        in run(
            "train", drawn_data, "--out", tmp_path / "run", "--recipe", tmp_path / "r.toml", status=2
        ).stderr
    )
