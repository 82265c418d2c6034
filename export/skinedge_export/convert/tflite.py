"""From a TensorFlow function to TFLite, and from that very file to ONNX."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from ai_edge_litert import schema_py_generated as schema

from skinedge.backends.session import quiet

from . import flatbuffer

OPSET = 17


def picture_spec(size: int) -> tf.TensorSpec:
    return tf.TensorSpec((1, size, size, 3), tf.uint8, "picture")


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """The converters talk of their own deprecations. Their failures are exceptions."""
    for name in ("absl", "tf2onnx"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with quiet(), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        yield


def to_tflite(
    graph: Callable[..., dict[str, tf.Tensor]], precision: str, inputs: Sequence[tf.TensorSpec]
) -> bytes:
    """With `graph`'s outputs by their names and in their order.

    For int8, what has fake-quantization nodes computes in int8, and other convolutions store int8 kernels.
    """
    names: list[str] = []

    def ordered(*given: tf.Tensor) -> tuple[tf.Tensor, ...]:
        outputs = graph(*given)
        names[:] = outputs
        return tuple(outputs.values())

    function = tf.function(ordered, autograph=False).get_concrete_function(*inputs)
    with _silence():
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        # Without those nodes, the converter would quantize the classifiers' matrices as it saw fit.
        quantized = any(op.type.startswith("FakeQuant") for op in function.graph.get_operations())
        if precision == "float16" or quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if precision == "float16":
            converter.target_spec.supported_types = [tf.float16]
        model = schema.ModelT.InitFromPackedBuf(converter.convert())
    flatbuffer.name_outputs(model, names)
    if precision == "int8":
        flatbuffer.narrow_kernels(model)
    return flatbuffer.packed(model)


def to_onnx(tflite: bytes, precision: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder, _silence():
        path = Path(folder, "graph.tflite")
        path.write_bytes(tflite)
        model, _ = tf2onnx.convert.from_tflite(str(path), opset=OPSET)
    model.graph.doc_string = ""  # It names the temporary file.
    used = {node.domain for node in model.graph.node}
    for opset in [opset for opset in model.opset_import if opset.domain not in used]:
        model.opset_import.remove(opset)
    if precision == "float16":
        _halve_weights(model.graph)
    elif precision == "int8":
        _make_unsigned(model.graph)
    return bytes(model.SerializeToString())


def _halve_weights(graph: onnx.GraphProto) -> None:
    """The converter widens float16 weights. Store those narrow again, behind a cast, and round no other."""
    for tensor in graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.dtype != np.float32 or values.size <= 256:
            continue
        with np.errstate(over="ignore"):
            halves = values.astype(np.float16)
        if np.array_equal(halves, values):
            tensor.CopyFrom(onnx.numpy_helper.from_array(halves, f"{name}/half"))
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )


def _make_unsigned(graph: onnx.GraphProto) -> None:
    """Shift weights and zero points by 128. Signed weights saturate on x86 processors without VNNI."""
    del graph.value_info[:]
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
