"""Changes to a converted TFLite model that the converter has no option for."""

from collections.abc import Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

LEAST_NARROWED = 8192  # Values in a kernel. Filters and first layers have fewer, and need their precision.
_PER_CHANNEL = 5  # The version of DEQUANTIZE.


def name_outputs(model: schema.ModelT, names: Sequence[str]) -> None:
    """The converter shuffles the outputs, and calls them Identity, Identity_1 and so on."""
    (graph,) = model.subgraphs
    graph.outputs = sorted(graph.outputs, key=lambda index: graph.tensors[index].name)
    for index, name in zip(graph.outputs, names, strict=True):
        graph.tensors[index].name = name


def narrow_kernels(model: schema.ModelT) -> None:
    """Store float convolutions' kernels as int8, by output channel. Runtimes widen them as they load."""
    (graph,) = model.subgraphs
    codes, dequantize = model.operatorCodes, schema.BuiltinOperator.DEQUANTIZE
    convolutions = (
        op for op in graph.operators if codes[op.opcodeIndex].builtinCode == schema.BuiltinOperator.CONV_2D
    )
    widenings = []
    for index in sorted({int(op.inputs[1]) for op in convolutions}):
        wide = graph.tensors[index]
        data = model.buffers[wide.buffer].data
        if wide.type != schema.TensorType.FLOAT32 or data is None or np.prod(wide.shape) < LEAST_NARROWED:
            continue
        kernel = data.view(np.float32).reshape(wide.shape[0], -1)
        scales = np.maximum(np.abs(kernel).max(axis=1), 1e-12) / 127
        narrow = np.round(kernel / scales[:, None]).astype(np.int8)
        widenings.append(schema.OperatorT(len(codes), inputs=[len(graph.tensors)], outputs=[index]))
        graph.tensors.append(
            schema.TensorT(
                wide.shape,
                schema.TensorType.INT8,
                len(model.buffers),
                f"kernel{index}",
                schema.QuantizationParametersT(scale=scales, zeroPoint=np.zeros(len(scales), np.int64)),
            )
        )
        model.buffers.append(schema.BufferT(data=narrow.view(np.uint8).ravel()))
        wide.buffer = 0
    if widenings:
        codes.append(schema.OperatorCodeT(dequantize, version=_PER_CHANNEL, builtinCode=dequantize))
        graph.operators[:0] = widenings
        used = {tensor.buffer for tensor in graph.tensors} | {entry.buffer for entry in model.metadata}
        model.buffers = [kept if at in used else schema.BufferT() for at, kept in enumerate(model.buffers)]


def add_metadata(model: schema.ModelT, metadata: bytes) -> None:
    model.metadata.append(schema.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers)))
    model.buffers.append(schema.BufferT(data=np.frombuffer(metadata, np.uint8)))


def packed(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder(
        sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
    )
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
