"""The whole ensemble as one file, from a picture to the decision, with pictures to test an app on."""

import io
import json
from collections.abc import Callable

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from skinedge import Classifier
from skinedge.backends.session import quiet
from skinedge.bundle import Bundle
from skinedge.drawn import lesion
from skinedge.picture import Pixels, load

from ..convert import tflite as convert
from ..convert.verify import BACKENDS, Verifier
from ..models.job import Graph
from . import metadata
from .decision import OUTPUTS, decide
from .runner import formats

__all__ = ["agreement", "files", "formats", "loaded"]

Outputs = dict[str, np.ndarray]


def files(
    bundle: Bundle, graphs: dict[str, Graph], records: dict[str, bytes], verifier: Verifier
) -> dict[str, bytes]:
    def ensemble(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        cut = graphs["segmenter"](picture)["cut_out"] if any(m.segmented for m in bundle.members) else None
        scores = [graphs[m.name](cut if m.segmented else picture)["scores"] for m in bundle.members]
        # A sum of products, because the converter would round a stack of softmaxes to int8.
        rows = np.eye(len(bundle.members), dtype=np.float32)[:, None, :, None]
        members = sum(row * member for row, member in zip(rows, scores, strict=True))
        return decide(bundle, members, graphs["gate"](picture)["scores"])

    tflite = convert.to_tflite(ensemble, bundle.precision, metadata=metadata.describe(bundle))
    labels = metadata.label_files(bundle)
    written = records | {"labels.txt": labels["labels.txt"].encode()}
    if "tflite" in bundle.gate.files:
        written["ensemble.tflite"] = metadata.with_files(tflite, labels)
    if "onnx" in bundle.gate.files:
        written["ensemble.onnx"] = convert.to_onnx(tflite, bundle.precision)
    for form in bundle.gate.files:
        content = written[f"ensemble.{form}"]
        equal, drift = agreement(bundle, content, form, verifier.pictures)
        verifier.add("ensemble", form, len(content), equal, drift, "the runner")

    run, expected = loaded(tflite, "tflite"), {}
    drawn = [load(lesion(seed), bundle.input_size).pixels for seed in range(3)]
    for number, pixels in enumerate([*drawn, drawn[0] // 10], 1):  # The last is too dark.
        name, file, outputs = f"drawn-{number}.png", io.BytesIO(), run(pixels)
        Image.fromarray(pixels).save(file, "PNG")
        written[name] = file.getvalue()
        expected[name] = {"label": [*bundle.classes, "unusable"][outputs["decision"].argmax()]}
        expected[name] |= {
            output: values.astype(float).round(4).tolist() for output, values in outputs.items()
        }
    return written | {"expected.json": json.dumps(expected, indent=1).encode()}


def loaded(content: bytes, form: str) -> Callable[[Pixels], Outputs]:
    """A single file, run as an app would: its outputs by their position."""
    if form == "onnx":
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    else:
        interpreter = Interpreter(model_content=content)
        with quiet():
            interpreter.allocate_tensors()

    def run(pixels: Pixels) -> Outputs:
        if form == "onnx":
            outputs = session.run(None, {"picture": pixels[None]})
        else:
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels[None])
            interpreter.invoke()
            outputs = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
        return {name: values[0] for name, values in zip(OUTPUTS, outputs, strict=True)}

    return run


def agreement(bundle: Bundle, content: bytes, form: str, pictures: list[Pixels]) -> tuple[float, float]:
    """The share of pictures with the runner's label and referral, and the mean probability that moved."""
    results = list(Classifier(bundle.folder, BACKENDS[form]).classify_many(pictures))
    equal, moved = [], []
    for result, outputs in zip(results, map(loaded(content, form), pictures), strict=True):
        label = [*bundle.classes, None][outputs["decision"].argmax()]
        equal.append((label, bool(outputs["refer"][0])) == (result.label, result.refer is not False))
        shares = [result.probabilities.get(name, 0) for name in bundle.classes]
        moved.append(np.abs(outputs["probabilities"] - shares).sum() / 2)
    return float(np.mean(equal)), float(np.mean(moved))
