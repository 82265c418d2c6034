import json
import zipfile

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from conftest import SAMPLE, run
from skinedge.drawn import lesion
from skinedge.picture import load
from skinedge_export.targets.phone import loaded

OUTPUTS = ["decision", "probabilities", "malignancy", "refer"]


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    run("export", "--target", "phone", "--out", folder)
    return folder


@pytest.mark.parametrize("form", ["tflite", "onnx"])
def test_the_single_file_gives_the_runners_answer(phone, classifier, form):
    ensemble, labels = (
        loaded((phone / f"ensemble.{form}").read_bytes(), form),
        (phone / "labels.txt").read_text().split(),
    )
    for seed in range(5):
        pixels = load(lesion(seed), 224).pixels
        outputs, result = ensemble(pixels), classifier.classify(pixels)
        assert (labels[outputs["decision"].argmax()], outputs["refer"]) == (result.label, result.refer)
        assert outputs["malignancy"] == pytest.approx(
            result.malignancy, abs=1e-4 if form == "tflite" else 0.03
        )
    refused = ensemble(pixels // 10)
    assert labels[refused["decision"].argmax()] == "unusable"
    assert (refused["probabilities"].sum(), refused["malignancy"], refused["refer"]) == (0, -1, 1)
    for name, expected in json.loads((phone / "expected.json").read_text()).items():
        got = ensemble(np.asarray(Image.open(phone / name)))["probabilities"]
        assert got == pytest.approx(expected["probabilities"], abs=0.03)


def test_the_files_use_standard_operators_fixed_shapes_and_the_documented_outputs(phone):
    model = schema.ModelT.InitFromPackedBuf((phone / "ensemble.tflite").read_bytes())
    (graph,) = model.subgraphs
    assert not any(code.customCode for code in model.operatorCodes)
    assert all(tensor.shapeSignature is None for tensor in graph.tensors)
    assert [graph.tensors[index].name.decode() for index in graph.outputs] == OUTPUTS
    assert zipfile.ZipFile(phone / "ensemble.tflite").read("labels.txt").endswith(b"vasc\nunusable\n")
    exported = onnx.load(phone / "ensemble.onnx").graph
    assert {node.domain for node in exported.node} == {""}
    assert [output.name for output in exported.output] == OUTPUTS
    assert (phone / "mobilenetv2.tflite").exists()


def test_mediapipe_reads_the_labels_and_a_refusal(phone, classifier):
    mp = pytest.importorskip("mediapipe")
    pixels = np.asarray(Image.open(SAMPLE))
    with mp.tasks.vision.ImageClassifier.create_from_model_path(str(phone / "ensemble.tflite")) as model:
        said = [
            model.classify(mp.Image(mp.ImageFormat.SRGB, x)).classifications[0]
            for x in (pixels, pixels // 10)
        ]
    assert [head.categories[0].category_name for head in said] == [
        classifier.classify(SAMPLE).label,
        "unusable",
    ]
