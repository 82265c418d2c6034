"""Joining converted TFLite models into one, and cutting parts out of it.

Operators and weights are copied as they are, so each graph keeps its precision and computes what its own
file does. Tensors are known by their index in the model's only subgraph.
"""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence

from ai_edge_litert import schema_py_generated as schema


def new_model() -> schema.ModelT:
    graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name="main")
    # Buffer 0 is the empty one, for tensors that are computed.
    return schema.ModelT(
        version=3, operatorCodes=[], subgraphs=[graph], buffers=[schema.BufferT()], metadata=[]
    )


def add_tensor(model: schema.ModelT, name: str, shape: Sequence[int], dtype: int) -> int:
    tensors = model.subgraphs[0].tensors
    tensors.append(schema.TensorT(shape=shape, type=dtype, name=name, hasRank=True))
    return len(tensors) - 1


def operator_code(model: schema.ModelT, builtin: int, version: int = 1) -> int:
    """Its index in the model's table, to which it is added if need be."""
    known = [(code.builtinCode, code.version) for code in model.operatorCodes]
    if (builtin, version) in known:
        return known.index((builtin, version))
    short = min(builtin, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    model.operatorCodes.append(
        schema.OperatorCodeT(deprecatedBuiltinCode=short, version=version, builtinCode=builtin)
    )
    return len(known)


def call(model: schema.ModelT, name: str, content: bytes, inputs: Sequence[int]) -> list[int]:
    """Append the TFLite file `content`, fed with `inputs`, and give its outputs. Its tensors are `name/N`."""
    source = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = source.subgraphs
    for index, tensor in enumerate(graph.tensors):
        tensor.name = f"{name}/{index}"
    places = dict(zip(graph.inputs, inputs, strict=True))
    _copy(source, graph.operators, model, places)
    return [places[index] for index in graph.outputs]


def needed(
    model: schema.ModelT, outputs: Iterable[int], given: Collection[int] = ()
) -> list[schema.OperatorT]:
    """The operators that compute `outputs` from `given` tensors, in running order."""
    wanted, operators = set(outputs) - set(given), []
    for operator in reversed(model.subgraphs[0].operators):
        if wanted.intersection(operator.outputs):
            operators.append(operator)
            wanted.update(index for index in operator.inputs if index not in given)
    return operators[::-1]


def extract(model: schema.ModelT, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> schema.ModelT:
    """A model of only what lies between these tensors, which get these names and this order."""
    part = new_model()
    (graph,) = part.subgraphs
    graph.tensors = [copy.copy(model.subgraphs[0].tensors[index]) for index in inputs.values()]
    places = {index: place for place, index in enumerate(inputs.values())}
    _copy(model, needed(model, outputs.values(), set(places)), part, places)
    graph.inputs, graph.outputs = ([places[index] for index in ends.values()] for ends in (inputs, outputs))
    for name, index in (*inputs.items(), *outputs.items()):
        graph.tensors[places[index]].name = name
    return part


def _copy(
    source: schema.ModelT, operators: Sequence[schema.OperatorT], model: schema.ModelT, places: dict[int, int]
) -> None:
    """`places` maps `source`'s tensors to `model`'s, and gains those that are copied."""
    (graph,) = model.subgraphs

    def place(index: int) -> int:
        if index >= 0 and index not in places:  # -1 is an optional input that is left out.
            tensor = copy.copy(source.subgraphs[0].tensors[index])
            buffer, tensor.buffer = source.buffers[tensor.buffer], 0
            if buffer.data is not None:
                tensor.buffer = len(model.buffers)
                model.buffers.append(buffer)
            places[index] = len(graph.tensors)
            graph.tensors.append(tensor)
        return places.get(index, -1)

    for operator in map(copy.copy, operators):
        code = source.operatorCodes[operator.opcodeIndex]
        operator.opcodeIndex = operator_code(model, code.builtinCode, code.version)
        operator.inputs, operator.outputs = [*map(place, operator.inputs)], [*map(place, operator.outputs)]
        graph.operators.append(operator)
