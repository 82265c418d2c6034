"""The shipped model, exported for a phone."""

import json
import subprocess
import sys
import zipfile
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from conftest import run
from gpu_rules import opengl_faults, operators
from skinedge import Classifier
from skinedge.bundle import Bundle
from skinedge_export.targets.phone import PAIR, loaded, loaded_onnx

OUTPUTS = ["decision", "probabilities", "malignancy", "refer"]
SOFTWARE_GPU = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
# As the notes for Android do it. The session fails unless the GPU takes the whole graph.
ON_THE_GPU = """
import sys, numpy as np
from pathlib import Path
from PIL import Image
from skinedge.backends.gpu import GpuSession
model, picture, out = map(Path, sys.argv[1:])
np.savez(out, *GpuSession(model.read_bytes()).run(np.asarray(Image.open(picture), np.float32)[None]))
"""


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    run("export", "--target", "phone", "--out", folder)
    return folder


@pytest.fixture(scope="module")
def expected(phone):
    return json.loads((phone / "expected.json").read_text())


@pytest.mark.parametrize("names", [["ensemble.tflite"], PAIR, ["ensemble.onnx"]], ids=" ".join)
def test_each_form_gives_the_expected_answers_which_are_the_runners(phone, expected, names):
    exact = names[0].endswith(".tflite")
    model = (loaded if exact else loaded_onnx)(*((phone / name).read_bytes() for name in names))
    labels = (phone / "labels.txt").read_text().split()
    with Classifier(phone, "cpu") as classifier:
        for name, case in expected.items():
            outputs, result = model(np.asarray(Image.open(phone / name))), classifier.classify(phone / name)
            assert labels[outputs["decision"].argmax()] == case["label"] == (result.label or "unusable")
            assert outputs["refer"] == case["refer"][0] == (result.refer is not False)
            assert outputs["probabilities"] == pytest.approx(case["probabilities"], abs=0.03)
            malignancy = -1 if result.malignancy is None else result.malignancy
            assert outputs["malignancy"] == pytest.approx(malignancy, abs=1e-4 if exact else 0.03)


def test_the_expected_cases_are_far_from_the_threshold(expected):
    referred, not_referred, _, unusable = expected.values()
    assert [case["case"] for case in (referred, not_referred)] == ["referred", "not referred"]
    assert referred["malignancy"][0] > referred["threshold"] + 0.1
    assert not_referred["malignancy"][0] < not_referred["threshold"] / 2
    assert (unusable["label"], sum(unusable["probabilities"])) == ("unusable", 0)


def test_the_files_use_standard_operators_fixed_shapes_and_the_documented_outputs(phone):
    bundle = Bundle(phone)
    outputs = OUTPUTS + ["modality"] * (len(bundle.modalities) > 1)
    model = schema.ModelT.InitFromPackedBuf((phone / "ensemble.tflite").read_bytes())
    (graph,) = model.subgraphs
    assert "CUSTOM" not in operators((phone / "ensemble.tflite").read_bytes())
    assert all(tensor.shapeSignature is None for tensor in graph.tensors)
    (picture,) = (graph.tensors[index] for index in graph.inputs)
    assert (picture.name, picture.type) == (b"picture", schema.TensorType.UINT8)
    assert [graph.tensors[index].name.decode() for index in graph.outputs] == outputs
    labels = zipfile.ZipFile(phone / "ensemble.tflite").read("labels.txt").decode().split()
    assert labels == [*bundle.classes, "unusable"]
    exported = onnx.load(phone / "ensemble.onnx").graph
    assert {node.domain for node in exported.node} == {""}
    assert [output.name for output in exported.output] == outputs


def test_every_network_is_in_the_gpu_file_and_delegates_whole(phone):
    bundle, content = Bundle(phone), (phone / PAIR[0]).read_bytes()
    assert opengl_faults(content) == set()
    networks = [bundle.gate, *(member for member in bundle.members if member.kind == "cnn")]
    counts = [operators(graph.files["tflite"].read()).count("CONV_2D") for graph in networks]
    assert operators(content).count("CONV_2D") == sum(counts)
    assert opengl_faults((phone / "ensemble.tflite").read_bytes())


def test_the_pair_gives_the_expected_answer_with_a_software_gpu(phone, expected, tmp_path, monkeypatch):
    if not (SOFTWARE_GPU.exists() and find_library("vulkan")):
        pytest.skip("needs Debian's chromium, for its software Vulkan driver, and libvulkan1")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SOFTWARE_GPU))
    picture, features = phone / "drawn-1.png", tmp_path / "features.npz"
    subprocess.run([sys.executable, "-c", ON_THE_GPU, phone / PAIR[0], picture, features], check=True)
    rest = Interpreter(str(phone / PAIR[1]))
    rest.allocate_tensors()
    inputs = [np.asarray(Image.open(picture), np.float32)[None], *np.load(features).values()]
    for tensor, values in zip(rest.get_input_details(), inputs, strict=True):
        rest.set_tensor(tensor["index"], values)
    rest.invoke()
    _, probabilities, _, refer, *_ = (rest.get_tensor(out["index"])[0] for out in rest.get_output_details())
    assert probabilities == pytest.approx(expected[picture.name]["probabilities"], abs=0.03)
    assert refer == 1


def test_mediapipe_reads_the_labels_and_the_referral(phone, expected):
    mp = pytest.importorskip("mediapipe")
    with mp.tasks.vision.ImageClassifier.create_from_model_path(str(phone / "ensemble.tflite")) as model:
        for name, case in expected.items():
            heads = model.classify(mp.Image.create_from_file(str(phone / name))).classifications
            assert heads[0].categories[0].category_name == case["label"]
            assert heads[3].categories[0].score == case["refer"][0]
