"""`calibrate`, fine-tuning on few pictures, and `export --members`, from the small run of the other tests."""

import json
import shutil

import numpy as np
import pytest

import skinedge_export
from conftest import PIGMENTS, draw_classes, run
from skinedge import Classifier, SkinedgeError
from skinedge.drawn import lesion
from skinedge_export.run import Run
from skinedge_export.storage import Record


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """12 pictures of each class but `vasc`. At a sensitivity of 0.8, 8 malignant lesions are enough."""
    folder = draw_classes(tmp_path_factory.mktemp("clinic"), 12, 2000)
    shutil.rmtree(folder / "vasc")
    return folder


def thresholds(folder):
    return Run(folder).read().calibrations[0].thresholds


def test_calibrate_fits_a_threshold_that_an_export_of_one_member_applies(training, clinic, tmp_path):
    options = ["--start-from", training[0], "--out", tmp_path / "run"]
    said = run("calibrate", clinic, *options).stderr
    assert "stays at 0.000" in said and "needs 32" in said
    assert Run(tmp_path / "run").read().calibrations == Run(training[0]).read().calibrations

    printed = run("calibrate", clinic, *options, "--sensitivity", "0.8").stdout
    before, after = (line.split() for line in printed.splitlines() if line.startswith(("before", "after")))
    assert float(before[3]) == 0 and float(after[3]) > 0.7  # The specificity.
    skinedge_export.export(tmp_path / "run", tmp_path / "bundle", formats=["tflite"], members=["colours"])
    classifier = Classifier(tmp_path / "bundle", gate=False)
    results = [classifier.classify(lesion(7000, PIGMENTS[label], (300, 225))) for label in ("mel", "nv")]
    assert [result.refer for result in results] == [True, False]
    assert [member.name for member in results[0].members] == ["colours"]
    assert results[0].threshold == pytest.approx(thresholds(tmp_path / "run")["colours"], abs=1e-6)


def test_calibrate_takes_benign_and_malignant_for_labels(training, clinic, tmp_path):
    for old, new in (("mel", "malignant"), ("nv", "benign")):
        shutil.copytree(clinic / old, tmp_path / "data" / new)
    figures = skinedge_export.calibrate(
        tmp_path / "data", tmp_path / "run", start_from=training[0], sensitivity=0.8
    )
    assert figures["after"]["specificity"]["value"] > 0.7
    assert Run(tmp_path / "run").read().classes == ["mel", "nv", "vasc"]


def test_calibrate_loses_no_run_and_refuses_a_percentage(training, clinic):
    with pytest.raises(SkinedgeError, match="holds another run"):
        skinedge_export.calibrate(clinic, training[0], start_from=training[0])
    assert "such as 0.95" in run("calibrate", clinic, "--out", "x", "--sensitivity", "95", status=2).stderr


def test_fine_tuning_carries_over_what_the_data_lacks_and_the_licence(training, clinic, tmp_path):
    start = shutil.copytree(training[0], tmp_path / "start")
    values = json.loads((start / "run.json").read_text())
    values["data"]["licence"] = "CC-BY-NC-4.0"
    (start / "run.json").write_text(json.dumps(values))
    options = ["--start-from", start, "--out", tmp_path / "run", "--licence", "MIT", "--sensitivity", "0.8"]
    assert "no better" in run("train", clinic, *options).stdout  # The first model makes no mistake here.

    description = Run(tmp_path / "run").read()
    assert description.classes == ["mel", "nv", "vasc"]
    assert description.data.licence == "CC-BY-NC-4.0, and MIT"
    assert thresholds(tmp_path / "run")["colours,net"] > 0
    for name in ("gate", "segmenter", "net"):
        old, new = (
            Record.load(f / "members" / f"{name}.safetensors").arrays for f in (start, tmp_path / "run")
        )
        changed = {key for key in old if not np.array_equal(old[key], new[key])}
        assert changed == ({"head.weight", "head.bias"} if name == "net" else set())
    np.testing.assert_allclose(new["head.weight"][:, 2], old["head.weight"][:, 2], atol=1e-4)


def test_fine_tuning_learns_what_the_first_model_had_wrong(training, clinic, tmp_path):
    for old, new in (("mel", "nv"), ("nv", "mel")):
        shutil.copytree(clinic / old, tmp_path / "data" / new)
    compared = skinedge_export.train(tmp_path / "data", tmp_path / "run", start_from=training[0])[
        "comparison"
    ]
    assert compared["before"]["auc"] < 0.1 and compared["auc_gain"]["low"] > 0
