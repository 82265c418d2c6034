import json
import shutil

import pytest

from conftest import draw_classes, records, run
from skinedge.drawn import lesion


def test_pictures_from_training_are_left_out(exporting, drawn_data):
    (summary,) = records(
        run("evaluate", drawn_data, "--bundle", exporting[0], "--format", "json", "--no-gate")
    )
    assert (summary["pictures"], summary["in_training"]) == (6, 54)
    assert summary["votes"]["max"]["balanced_accuracy"]["value"] == 1
    assert summary["members"].keys() == {"net", "colours"}
    assert summary["dice"]["pictures"] == 6 and summary["dice"]["value"] > 0.85


def test_a_new_picture_of_a_trained_lesion_is_left_out_too(exporting, drawn_data, tmp_path):
    data = shutil.copytree(drawn_data, tmp_path / "data")
    lesion(5000).save(data / "new.jpg")
    (data / "labels.csv").write_text(
        "image_id,label,lesion_id\n" + "".join(f"{n},mel,L\n" for n in ["new", *range(9)])
    )
    refusal = run(
        "evaluate", data, "--labels", data / "labels.csv", "--bundle", exporting[0], status=2
    ).stderr
    assert "its lesion or patient" in refusal and "new.jpg" in refusal


def test_text_subgroups_and_a_report_in_which_names_stay_text(exporting, tmp_path):
    data = draw_classes(tmp_path / "data", 2, first_seed=2000)
    (data / "mel" / "2000.jpg").rename(data / "<script>.jpg")
    (data / "nv" / "2003.jpg").rename(data / "2003.jpg")
    rows = ["<script>,nv,<i>,45", "2001,mel,f,50", "2002,nv,f,85", "2003,scc,m,", "2004,wart,m,"]
    (data / "labels.csv").write_text("\n".join(["image_id,label,sex,age", *rows]))
    report = tmp_path / "report.html"
    options = ["--labels", data / "labels.csv", "--bundle", exporting[0], "--report", report, "--no-gate"]
    text = run("evaluate", data, *options).stdout
    for expected in (
        "4 pictures",
        "referral only",
        "class wart",
        "By sex",
        "40-59",
        "80+",
        "calibration error",
    ):
        assert expected in text
    page = report.read_text()
    assert "&lt;script&gt;.jpg" in page and "<script>" not in page and "<i>" not in page
    assert page.count('src="data:') == page.count("src=") == 5  # Four charts and one mistake.


def test_cross_validation_measures_each_fold_as_exported(drawn_data, tmp_path):
    recipe = tmp_path / "quick.toml"
    recipe.write_text(
        """binary = true
        gate = { backbone = "alexnet", sizes = [32], epochs = 1, frozen_blocks = 15, pretrained = false }
        members = [{ name = "colours", kind = "features", descriptors = ["regions"] }]"""
    )
    options = ["--recipe", recipe, "--folds", 2, "--malignant", "vasc", "--out", tmp_path / "folds"]
    rows = [line.split() for line in run("train", drawn_data, *options).stdout.splitlines()]
    folds = json.loads((tmp_path / "folds" / "folds.json").read_text())
    assert [(fold["pictures"], fold["classes"]) for fold in folds] == [(30, ["benign", "malignant"])] * 2
    mean = sum(fold["votes"]["max"]["balanced_accuracy"]["value"] for fold in folds) / 2
    assert rows[3][0] == "mean" and float(rows[3][1]) == pytest.approx(mean, abs=1e-3) and mean > 0.9
