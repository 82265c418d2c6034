"""The phone's files, linked from small graphs whose answers are known."""

import io
import json
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from bundles import CLASSES, SIZE, THRESHOLDS, swatch, tiny_bundle
from gpu_rules import opengl_faults, operators
from skinedge import Classifier
from skinedge.bundle import Bundle
from skinedge.picture import load
from skinedge_export.convert import flatbuffer, gpu, link
from skinedge_export.convert.tflite import picture_spec, to_onnx, to_tflite
from skinedge_export.targets import phone
from skinedge_export.targets.examples import example_files

PIXELS = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE, 3), np.uint8)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle(tiny_bundle(tmp_path_factory.mktemp("tiny")))


@pytest.fixture(scope="module")
def files(bundle):
    return phone.linked(bundle, {graph.name: graph.files["tflite"].read() for graph in bundle.graphs})


@pytest.fixture(scope="module", params=["one file", "pair", "onnx"])
def model(request, files):
    if request.param == "onnx":
        return phone.loaded_onnx(to_onnx(files["ensemble.tflite"], "float32"))
    names = phone.PAIR if request.param == "pair" else ["ensemble.tflite"]
    return phone.loaded(*(files[name] for name in names))


def test_each_modality_gets_the_runners_calibration_weights_and_threshold(bundle, model):
    referrals = {}
    with Classifier(bundle.folder, "cpu") as classifier:
        for logit in (-4, -2, -1, 1, 4):
            for clinical in (False, True):
                picture = swatch(logit, clinical)
                outputs, result = model(load(picture, SIZE).pixels), classifier.classify(picture)
                assert list(outputs) == ["decision", "probabilities", "malignancy", "refer", "modality"]
                assert outputs["modality"].tolist() == [not clinical, clinical]
                assert (CLASSES[outputs["decision"].argmax()], outputs["refer"]) == (
                    result.label,
                    result.refer,
                )
                assert outputs["probabilities"] == pytest.approx([*result.probabilities.values()], abs=1e-4)
                assert outputs["malignancy"] == pytest.approx(result.malignancy, abs=1e-4)
                referrals[logit, clinical] = outputs["refer"][0]
    assert (referrals[-2, False], referrals[-2, True]) == (0, 1)  # About 0.13 in both.


def test_an_unusable_picture_is_referred_with_no_probabilities(model):
    outputs = model(load(swatch(-4, clinical=True, dark=True), SIZE).pixels)
    assert [values.tolist() for values in outputs.values()] == [[0, 0, 0, 1], [0, 0, 0], [-1], [1], [0, 1]]


def test_the_metadata_reads_back_through_its_schemas_own_classes(bundle, files):
    tables = pytest.importorskip("mediapipe.tasks.metadata.metadata_schema_py_generated")
    model = schema.ModelT.InitFromPackedBuf(files["ensemble.tflite"])
    content = model.buffers[model.metadata[0].buffer].data.tobytes()
    metadata = tables.ModelMetadataT.InitFromObj(tables.ModelMetadata.GetRootAs(content))
    assert (metadata.license, metadata.minParserVersion) == (b"CC0-1.0", b"1.0.0")
    assert metadata.version.decode().endswith(bundle.model)
    (picture,), outputs = (
        getattr(metadata.subgraphMetadata[0], f"{e}putTensorMetadata") for e in ("in", "out")
    )
    assert picture.content.contentProperties.colorSpace == tables.ColorSpaceType.RGB
    assert (picture.stats.min, picture.stats.max) == (0, 255)
    archive = zipfile.ZipFile(io.BytesIO(files["ensemble.tflite"]))
    labels = [output.associatedFiles[0] for output in outputs]
    assert {file.type for file in labels} == {tables.AssociatedFileType.TENSOR_AXIS_LABELS}
    assert [archive.read(file.name.decode()).decode().split() for file in labels] == [
        [*CLASSES, "unusable"],
        CLASSES,
        ["malignancy"],
        ["refer"],
        list(THRESHOLDS),
    ]


def fixed_answer(malignancy_of):
    """A model with one threshold, of 0.2, that refuses dark pictures."""

    def model(pixels):
        share = -1 if pixels.mean() < 40 else malignancy_of(pixels)
        decision = [share, 1 - share, 0, 0] if share >= 0 else [0, 0, 0, 1]
        outputs = {"decision": decision, "malignancy": [share], "refer": [not 0 <= share < 0.2]}
        return {name: np.array(values, np.float32) for name, values in outputs.items()}

    return model


def test_the_examples_are_clear_cases_whose_files_give_the_expected_answers(bundle):
    model = fixed_answer(lambda pixels: 1 / (1 + np.exp((pixels.mean() - 160) / 5)))
    written = example_files(bundle, model)
    expected = json.loads(written.pop("expected.json"))
    assert list(expected) == list(written) == [f"drawn-{number}.png" for number in (1, 2, 3, 4)]
    referred, not_referred, _, unusable = expected.values()
    assert (referred["case"], not_referred["case"], unusable["case"]) == (
        "referred",
        "not referred",
        "unusable",
    )
    assert referred["malignancy"][0] > 0.6 and not_referred["malignancy"][0] < 0.04
    for name, content in written.items():
        outputs = model(np.asarray(Image.open(io.BytesIO(content))))
        assert outputs["malignancy"] == pytest.approx(expected[name]["malignancy"], abs=1e-4)


def test_a_case_that_the_model_never_gives_is_not_claimed(bundle):
    expected = json.loads(example_files(bundle, fixed_answer(lambda pixels: 0.9))["expected.json"])
    assert [entry["case"] for entry in expected.values()] == ["referred"] * 3 + ["unusable"]


def network(precision, before=lambda x: x):
    """Crops, resizes, convolves, pools and classifies, as a member does."""
    rng = np.random.default_rng(0)
    kernel, head = (rng.normal(0, 0.1, shape).astype(np.float32) for shape in [(3, 3, 3, 16), (16, 3)])

    def rounded(x, limit, **options):
        quantize = tf.quantization.fake_quant_with_min_max_vars
        return quantize(x, -limit, limit, **options) if precision == "int8" else x

    def graph(picture):
        x = before(tf.cast(picture[..., 8:56, 8:56, :], tf.float32) - 116)
        x = rounded(tf.image.resize(rounded(x, 140), (32, 32)), 140)
        x = rounded(tf.nn.conv2d(x, rounded(kernel, 0.4, narrow_range=True), 2, "SAME"), 100)
        return {"scores": tf.nn.softmax(tf.reduce_mean(x, axis=(1, 2)) @ head)}

    return to_tflite(graph, precision, [picture_spec(SIZE)])


def split(**graphs):
    model = link.new_model()
    picture = link.add_tensor(model, "picture", (1, SIZE, SIZE, 3), schema.TensorType.UINT8)
    ends = {name: link.call(model, name, content, [picture]) for name, content in graphs.items()}
    pair = gpu.split(model, picture, ends, {name: scores for name, (scores,) in ends.items()})
    return pair and [*map(flatbuffer.packed, pair)]


@pytest.mark.parametrize("precision", ["int8", "float16", "float32"])
def test_a_cropping_network_goes_to_the_gpu_whole_and_computes_the_same(precision):
    alone = network(precision)
    first, rest = split(net=alone)
    assert "CAST" in opengl_faults(alone)
    assert opengl_faults(first) == set()
    assert "CONV_2D" in operators(first) and "CONV_2D" not in operators(rest)
    assert phone.loaded(first, rest)(PIXELS)["net"] == pytest.approx(phone.loaded(alone)(PIXELS)["scores"])


def test_a_network_that_the_gpu_cannot_run_stays_on_the_cpu():
    plain, odd = network("float32"), network("float32", lambda x: tf.nn.l2_normalize(x, axis=3))
    assert "SUM" in opengl_faults(odd)
    first, rest = split(plain=plain, odd=odd)
    assert (operators(first).count("CONV_2D"), operators(rest).count("CONV_2D")) == (1, 1)
    assert phone.loaded(first, rest)(PIXELS)["odd"] == pytest.approx(phone.loaded(odd)(PIXELS)["scores"])
    assert split(odd=odd) is None


def test_float16_leaves_a_float32_graph_beside_it_unrounded():
    """As the handcrafted voter's thresholds need."""
    limits = np.random.default_rng(0).uniform(1, 2, (3, 100)).astype(np.float32)
    exact = to_tflite(
        lambda picture: {"scores": tf.reduce_mean(tf.cast(picture, tf.float32), axis=(1, 2)) @ limits},
        "float32",
        [picture_spec(SIZE)],
    )
    model = link.new_model()
    picture = link.add_tensor(model, "picture", (1, SIZE, SIZE, 3), schema.TensorType.UINT8)
    graphs = {"net": network("float16"), "exact": exact}
    outputs = {name: link.call(model, name, content, [picture])[0] for name, content in graphs.items()}
    content = flatbuffer.packed(link.extract(model, {"picture": picture}, outputs))
    for run in (phone.loaded(content), phone.loaded_onnx(to_onnx(content, "float16"))):
        assert run(PIXELS)["exact"] == pytest.approx(PIXELS.mean(axis=(0, 1)) @ limits, rel=1e-5)
