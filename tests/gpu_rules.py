"""What LiteRT's GPU delegate can run, checked without a phone.

TensorFlow's own analyzer cannot serve: in 2.22 it calls every model compatible.
"""

from ai_edge_litert import schema_py_generated as schema

# The operators with a shader in LiteRT's delegates/gpu/gl/kernels/registry.cc that a network may use.
OPENGL = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "SUB", "MUL", "MEAN", "RELU", "RELU6"),
    *("QUANTIZE", "DEQUANTIZE", "RESIZE_BILINEAR", "SLICE", "STRIDED_SLICE", "RESHAPE", "PAD", "SOFTMAX"),
}
NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}


def operators(content):
    model = schema.ModelT.InitFromPackedBuf(content)
    return [NAMES[model.operatorCodes[op.opcodeIndex].builtinCode] for op in model.subgraphs[0].operators]


def opengl_faults(content):
    """OpenGL has the fewest operators of the backends, and takes a batch of one only."""
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    faults = set(operators(content)) - OPENGL
    for op in graph.operators:
        source, result = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
        if model.buffers[source.buffer].data is None and result.shape[0] != 1:
            faults.add(f"a batch of {result.shape[0]}")
        if any(
            getattr(op.builtinOptions, f"{mask}Mask", 0) for mask in ("ellipsis", "newAxis", "shrinkAxis")
        ):
            faults.add("a slice with a mask")
    return faults
