"""Splitting a linked model into its networks, which a phone's GPU runs whole, and the rest.

LiteRT's GPU delegate takes one partition of a model. Its OpenGL backend then fails, with no fallback, on
any operator that it has no shader for and on any tensor with a batch above one.
"""

from collections.abc import Mapping

from ai_edge_litert import schema_py_generated as schema

from . import link

Op, Type = schema.BuiltinOperator, schema.TensorType

CONVOLUTIONS = {Op.CONV_2D, Op.DEPTHWISE_CONV_2D}
# What networks are made of and OpenGL has a shader for, with the newest version that the delegate parses.
OPERATORS = {
    Op.ADD: 2,
    Op.AVERAGE_POOL_2D: 2,
    Op.CONCATENATION: 2,
    Op.CONV_2D: 6,
    Op.DEPTHWISE_CONV_2D: 6,
    Op.DEQUANTIZE: 3,
    Op.HARD_SWISH: 1,
    Op.LOGISTIC: 2,
    Op.MAX_POOL_2D: 2,
    Op.MEAN: 2,
    Op.MUL: 3,
    Op.PAD: 2,
    Op.QUANTIZE: 2,
    Op.RELU: 2,
    Op.RELU6: 2,
    Op.RESHAPE: 1,
    Op.RESIZE_BILINEAR: 3,
    Op.SLICE: 2,
    Op.STRIDED_SLICE: 4,
    Op.SUB: 2,
}


def split(
    model: schema.ModelT, picture: int, networks: Mapping[str, list[int]], outputs: Mapping[str, int]
) -> tuple[schema.ModelT, schema.ModelT] | None:
    """A model from the picture to features, and one from the picture and those features to `outputs`.

    `networks` has each network's outputs. One that the GPU cannot run stays in the second model, and
    where all do there is no split. Every input and output is float32.
    """
    features = {}
    for name, ends in networks.items():
        for number, index in enumerate(_features(model, ends)):
            features[f"{name}/features{number or ''}"] = index
    if not features:
        return None
    first = link.extract(model, {"picture": picture}, features)
    rest = link.extract(model, {"picture": picture, **features}, outputs)
    _drop_uint8(first)
    _add_float_ends(first)
    _add_float_ends(rest)
    return first, rest


def _features(model: schema.ModelT, outputs: list[int]) -> list[int]:
    """What a network's convolutions and their pooling pass on. Nothing, if the GPU cannot compute that."""
    operators = link.needed(model, outputs)
    ends: list[int] = []
    for operator in operators:
        builtin = model.operatorCodes[operator.opcodeIndex].builtinCode
        pools = builtin == Op.MEAN and operator.inputs[0] in ends
        if builtin in CONVOLUTIONS or pools:
            ends += operator.outputs
    taken = link.needed(model, ends)
    if not all(_runs(model, operator) for operator in taken):
        return []
    tensors = model.subgraphs[0].tensors
    # The picture's crop and cast are cheaper to repeat than to pass on.
    early = {op.outputs[0] for op in taken if tensors[op.inputs[0]].type == Type.UINT8}
    read = {index for operator in operators if operator not in taken for index in operator.inputs}
    computed = {op.outputs[0] for op in taken if not tensors[op.inputs[0]].buffer}  # Not widened weights.
    return sorted(read.union(outputs) & (computed - early))


def _runs(model: schema.ModelT, operator: schema.OperatorT) -> bool:
    tensors, code = model.subgraphs[0].tensors, model.operatorCodes[operator.opcodeIndex]
    source, result = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
    if code.builtinCode == Op.CAST:  # `_drop_uint8` removes it.
        return (source.type, result.type) == (Type.UINT8, Type.FLOAT32)
    if code.builtinCode == Op.MEAN:  # Over rows and columns only.
        return len(source.shape) == 4 and result.shape[-1] == source.shape[-1] == result.shape.prod()
    fits = bool(source.buffer) or (1 < len(result.shape) <= 4 and result.shape[0] == 1)
    return fits and code.version <= OPERATORS.get(code.builtinCode, 0)


def _drop_uint8(model: schema.ModelT) -> None:
    """The delegate has no cast from uint8, so the picture is float32 from the start."""
    (graph,) = model.subgraphs
    casts = [op for op in graph.operators if model.operatorCodes[op.opcodeIndex].builtinCode == Op.CAST]
    sources = {cast.outputs[0]: cast.inputs[0] for cast in casts}
    graph.operators = [operator for operator in graph.operators if operator not in casts]
    for operator in graph.operators:
        operator.inputs = [sources.get(index, index) for index in operator.inputs]
    for tensor in graph.tensors:
        if tensor.type == Type.UINT8:
            tensor.type = Type.FLOAT32


def _add_float_ends(model: schema.ModelT) -> None:
    """Convert from and to float32 at each input and output of another type. No value changes by it."""
    (graph,) = model.subgraphs
    for ends in (graph.inputs, graph.outputs):
        for place, index in enumerate(ends):
            tensor = graph.tensors[index]
            if tensor.type == Type.FLOAT32:
                continue
            ends[place] = outer = link.add_tensor(model, tensor.name, tensor.shape, Type.FLOAT32)
            tensor.name += "/inner"
            if ends is graph.outputs:
                code = link.operator_code(model, Op.DEQUANTIZE, version=2)
                graph.operators.append(schema.OperatorT(code, inputs=[index], outputs=[outer]))
            else:
                code = link.operator_code(model, Op.CAST if tensor.type == Type.UINT8 else Op.QUANTIZE)
                graph.operators.insert(0, schema.OperatorT(code, inputs=[outer], outputs=[index]))
