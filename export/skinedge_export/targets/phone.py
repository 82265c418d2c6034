"""The whole ensemble for an app: as one file, as a pair for the GPU, and with pictures to test the app on."""

import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from skinedge import Classifier
from skinedge.backends.session import quiet
from skinedge.bundle import Bundle
from skinedge.picture import Pixels, load

from ..convert import flatbuffer, gpu, link
from ..convert.tflite import to_onnx
from ..convert.verify import BACKENDS, Verifier
from . import metadata
from .decision import output_labels, vote_graph
from .examples import Model, Outputs, example_files
from .runner import formats

__all__ = ["files", "formats", "linked", "loaded"]

PAIR = ("ensemble-gpu.tflite", "ensemble-cpu.tflite")
# Each entry runs from a picture to the decision, through one file or two.
PIPELINES = {
    ("ensemble", "tflite"): ("ensemble.tflite",),
    ("ensemble-gpu+cpu", "tflite"): PAIR,
    ("ensemble", "onnx"): ("ensemble.onnx",),
}


def files(
    bundle: Bundle, tflites: dict[str, bytes], records: dict[str, bytes], verifier: Verifier
) -> dict[str, bytes]:
    written = linked(bundle, tflites)
    examples = example_files(bundle, loaded(written["ensemble.tflite"]))
    if "onnx" in bundle.gate.files:
        written["ensemble.onnx"] = to_onnx(written["ensemble.tflite"], bundle.precision)
    written = {name: content for name, content in written.items() if name.split(".")[1] in bundle.gate.files}
    for (name, form), names in PIPELINES.items():
        if names[0] in written:
            contents = [written[file] for file in names]
            model = loaded(*contents) if form == "tflite" else loaded_onnx(*contents)
            equal, drift = agreement(bundle, model, BACKENDS[form], verifier.pictures)
            verifier.check_linked(name, form, sum(map(len, contents)), equal, drift)
    return records | written | examples | {"labels.txt": metadata.label_files(bundle)["labels.txt"].encode()}


def linked(bundle: Bundle, tflites: dict[str, bytes]) -> dict[str, bytes]:
    """`ensemble.tflite` and, if the GPU can run any of the networks, the `PAIR`."""
    model, size = link.new_model(), bundle.input_size
    picture = link.add_tensor(model, "picture", (1, size, size, 3), schema.TensorType.UINT8)

    def call(name: str, source: int = picture) -> list[int]:
        return link.call(model, name, tflites[name], [source])

    gate = call(bundle.gate.name)
    segmenter = bundle.segmenter if any(member.segmented for member in bundle.members) else None
    cut_out = call(segmenter.name)[1] if segmenter else picture
    scores = {m.name: call(m.name, cut_out if m.segmented else picture)[0] for m in bundle.members}
    decided = link.call(model, ".vote", vote_graph(bundle), [*scores.values(), *gate])
    outputs = dict(zip(output_labels(bundle), decided, strict=True))

    networks = {bundle.gate.name: gate}
    networks |= {member.name: [scores[member.name]] for member in bundle.members if member.kind == "cnn"}
    pair = gpu.split(model, picture, networks, outputs) or ()
    whole = metadata.packed_with_metadata(link.extract(model, {"picture": picture}, outputs), bundle)
    return {"ensemble.tflite": whole, **dict(zip(PAIR, map(flatbuffer.packed, pair), strict=False))}


def loaded(*contents: bytes) -> Model:
    """TFLite files, run as an app would: each takes the picture, and then the outputs of the one before."""
    interpreters = [Interpreter(model_content=content) for content in contents]
    with quiet():
        for interpreter in interpreters:
            interpreter.allocate_tensors()
    ends = [(each, each.get_input_details(), each.get_output_details()) for each in interpreters]

    def run(pixels: Pixels) -> Outputs:
        passed: Outputs = {}
        for interpreter, inputs, outputs in ends:
            for tensor, values in zip(inputs, [pixels, *passed.values()], strict=True):
                interpreter.set_tensor(tensor["index"], values[None].astype(tensor["dtype"]))
            interpreter.invoke()
            passed = {tensor["name"]: interpreter.get_tensor(tensor["index"])[0] for tensor in outputs}
        return passed

    return run


def loaded_onnx(content: bytes) -> Model:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda pixels: {
        name: values[0]
        for name, values in zip(names, session.run(names, {"picture": pixels[None]}), strict=True)
    }


def agreement(bundle: Bundle, model: Model, backend: str, pictures: list[Pixels]) -> tuple[np.ndarray, float]:
    """Which pictures get the runner's label, referral and modality, and the mean probability that moved."""
    with Classifier(bundle.folder, backend) as classifier:
        results = list(classifier.classify_many(pictures))
    equal, moved = [], []
    for pixels, result in zip(pictures, results, strict=True):
        outputs = model(load(pixels, bundle.input_size).pixels)  # Framed once more, as the runner does.
        label = [*bundle.classes, None][outputs["decision"].argmax()]
        answer = label, bool(outputs["refer"][0]), np.argmax(outputs.get("modality", 0))
        equal.append(
            answer == (result.label, result.refer is not False, bundle.modality_index(result.modality))
        )
        shares = [result.probabilities.get(name, 0) for name in bundle.classes]
        moved.append(np.abs(outputs["probabilities"] - shares).sum() / 2)
    return np.array(equal), float(np.mean(moved))
