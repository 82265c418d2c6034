import shutil

import numpy as np
import onnx
import pytest

from conftest import SAMPLE, drifts_of, run
from skinedge import Classifier
from skinedge.bundle import Bundle
from skinedge_export.storage import Record


def shares(result):
    return np.array([list(member.probabilities.values()) for member in result.members])


def test_export_prints_sizes_and_agreement_and_notes_the_quality(exporting):
    folder, result = exporting
    assert "equal labels" in result.stdout and "6 validation pictures" in result.stdout
    assert Bundle(folder).manifest.quality.test_pictures == 6
    for path in folder.glob("*.onnx"):
        onnx.checker.check_model(path)
        assert [opset.domain for opset in onnx.load(path).opset_import] == [""]


@pytest.mark.parametrize(("precision", "size"), [("float16", 4.5), ("float32", 8.9)])
def test_the_shipped_model_exports_without_a_dataset(classifier, tmp_path, precision, size):
    assert "drawn pictures" in run("export", "--out", tmp_path, "--precision", precision).stdout
    for backend, form in [("cpu", "tflite"), ("onnx", "onnx")]:
        assert (tmp_path / f"mobilenetv2.{form}").stat().st_size / 1e6 == pytest.approx(size, rel=0.1)
        result = Classifier(tmp_path, backend).classify(SAMPLE)
        np.testing.assert_allclose(shares(result), shares(classifier.classify(SAMPLE)), atol=0.1)


def test_every_shipped_network_stays_near_its_float_model_in_int8(tmp_path):
    drifts = drifts_of(run("export", "--out", tmp_path, "--format", "tflite").stdout)
    assert ("mobilenetv2", "tflite") in drifts and max(drifts.values()) < 0.05


def test_a_drifted_member_fails_and_leaves_nothing(training, tmp_path):
    folder = shutil.copytree(training[0], tmp_path / "run")
    record = Record.load(folder / "members" / "net.safetensors")
    record.arrays["range.conv_stem"] *= 1e-3
    record.save(folder / "members" / "net.safetensors")
    failure = run("export", folder, "--out", tmp_path / "new" / "bundle", "--format", "tflite", status=2)
    assert "net.tflite has drifted" in failure.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_only_a_bundle_with_nothing_else_in_it_is_replaced(training, bundle_copy):
    (bundle_copy / "notes.txt").write_text("mine")
    assert "notes.txt" in run("export", training[0], "--out", bundle_copy, status=2).stderr
    assert "not empty" in run("export", training[0], "--out", bundle_copy.parent, status=2).stderr
    (bundle_copy / "notes.txt").unlink()
    run("export", training[0], "--out", bundle_copy, "--format", "onnx", "--members", "net")
    result = Classifier(bundle_copy, gate=False).classify(SAMPLE)
    assert [(member.name, member.backend) for member in result.members] == [("net", "onnx")]
    assert not list(bundle_copy.glob("*.tflite"))


def test_an_unknown_member_is_refused_with_the_known_ones(training, tmp_path):
    assert (
        "net, colours" in run("export", training[0], "--out", tmp_path, "--members", "nett", status=2).stderr
    )
    assert not list(tmp_path.iterdir())
