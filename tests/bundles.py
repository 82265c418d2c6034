"""Making and changing bundles, without the export package."""

from contextlib import contextmanager
from itertools import combinations

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from skinedge import manifest as m

SIZE = 64
CLASSES = ["mel", "nv", "vasc"]
THRESHOLDS = {"dermoscopic": 0.2, "clinical": 0.1}
OFFSETS = {"first": 0.0, "second": 0.5, "centre": -0.5}
EARLY_EXIT = m.EarlyExit([0.9, 0.6, 2.0], below=0.05, above=0.3)


@contextmanager
def editing(folder):
    """The bundle's manifest, which is then written again with a valid checksum."""
    path = folder / "manifest.json"
    manifest = m.decode(path.read_bytes())
    yield manifest
    path.write_bytes(m.encode(manifest))


def swatch(logit, clinical=False, dark=False):
    """A plain picture to which the first member of `tiny_bundle` gives this logit of melanoma."""
    return np.full((150, 200, 3), (128 + 16 * logit, 10 if dark else 120, 200 if clinical else 60), np.uint8)


def tiny_bundle(folder, onnx=False):
    """Two modalities and three members, whose answers can be worked out by hand.

    A member's logits are (red - 128) / 16 + its offset for mel, 0 for nv and -20 for vasc, where red is the
    mean of what it sees. For a clinical photo they are halved, and mel gets -1. The gate refuses a green
    under 40 as too dark, and takes a blue over 128 for clinical. The segmenter outlines red over 128.
    """
    folder.mkdir(exist_ok=True)

    def entry(name, kind, tflite, more=None, crop=0):
        files = {}
        for form, content in ({"tflite": tflite} | (more or {})).items():
            (folder / f"{name}.{form}").write_bytes(content)
            files[form] = m.file_entry(f"{name}.{form}", content)
        return {"name": name, "kind": kind, "input_size": SIZE, "files": files, "crop": crop}

    members = []
    for name, offset in OFFSETS.items():
        layer = [[1 / 16, 0, 0], [0, 0, 0], [0, 0, 0]], [offset - 8, 0, -20]
        crop = SIZE // 2 * (name == "centre")
        more = {"onnx": _onnx_member(*layer, crop or SIZE)} if onnx else None
        members.append(m.GraphEntry(**entry(name, "cnn", _member(*layer, crop or SIZE), more, crop)))
    subsets = [m.subset_key(names) for count in (1, 2, 3) for names in combinations(OFFSETS, count)]
    dermoscopic, clinical = (
        m.baked_modality(name, dict.fromkeys(OFFSETS, 1.0), dict.fromkeys(subsets, threshold), 3)
        for name, threshold in THRESHOLDS.items()
    )
    dermoscopic.early_exit, clinical.weights["second"] = EARLY_EXIT, 2.0
    clinical.scales, clinical.biases = dict.fromkeys(OFFSETS, 0.5), {name: [-1, 0, 0] for name in OFFSETS}
    manifest = m.Manifest(
        classes=CLASSES,
        names={"mel": "melanoma", "nv": "melanocytic nevus", "vasc": "vascular lesion"},
        malignant=["mel"],
        precision="float32",
        vote="max",
        members=members,
        gate=m.GateEntry(**entry("gate", "gate", _gate()), refusals=["too dark"], reason_codes=["too_dark"]),
        segmenter=m.GraphEntry(**entry("segmenter", "segmenter", _segmenter())),
        modalities=[dermoscopic, clinical],
        training=m.Training(data=["swatches"], pictures={}, licence="CC0-1.0"),
    )
    (folder / "manifest.json").write_bytes(m.encode(manifest))
    return folder


class _Tflite:
    """Tensors are numbers, and `pixels` is the input as floats."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[0], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )
        self.pixels = self.op("CAST", [self.tensor([1, SIZE, SIZE, 3], "UINT8")], [1, SIZE, SIZE, 3])

    def tensor(self, shape, kind="FLOAT32", buffer=0):
        name = str(len(self.graph.tensors))
        self.graph.tensors.append(schema.TensorT(list(shape), getattr(schema.TensorType, kind), buffer, name))
        return int(name)

    def constant(self, values, kind="FLOAT32"):
        values = np.array(values, kind.lower())
        self.model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        return self.tensor(values.shape, kind, len(self.model.buffers) - 1)

    def op(self, name, inputs, shape, options=None):
        code, output = getattr(schema.BuiltinOperator, name), self.tensor(shape)
        kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1]) if options else 0
        self.graph.operators.append(
            schema.OperatorT(len(self.model.operatorCodes), inputs, [output], kind, options)
        )
        self.model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        return output

    def linear(self, colours, side, weights, biases):
        inputs = [colours, self.constant(np.array(weights)[:, None, None]), self.constant(biases)]
        options = schema.Conv2DOptionsT(strideW=1, strideH=1)
        return self.op("CONV_2D", inputs, [1, side, side, len(biases)], options)

    def mean(self, image, channels):
        return self.op(
            "MEAN", [image, self.constant([1, 2], "INT32")], [1, channels], schema.ReducerOptionsT()
        )

    def packed(self, *outputs):
        self.graph.outputs, builder = list(outputs), flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def _member(weights, biases, side):
    net, start, shape = _Tflite(), (SIZE - side) // 2, [1, side, side, 3]
    window = [net.constant([0, start, start, 0], "INT32"), net.constant(shape, "INT32")]
    logits = net.linear(net.op("SLICE", [net.pixels, *window], shape), side, weights, biases)
    return net.packed(net.op("SOFTMAX", [net.mean(logits, 3)], [1, 3], schema.SoftmaxOptionsT(1.0)), logits)


def _gate():
    net = _Tflite()
    verdict = net.linear(net.pixels, SIZE, [[0, 1, 0], [0, 0, 0]], [0, 40])
    modality = net.linear(net.pixels, SIZE, [[0, 0, 0], [0, 0, 1]], [128, 0])
    return net.packed(net.mean(verdict, 2), net.mean(modality, 2))


def _segmenter():
    net, shape = _Tflite(), [1, SIZE, SIZE]
    inside = net.op("LOGISTIC", [net.linear(net.pixels, SIZE, [[1, 0, 0]], [-128])], [*shape, 1])
    return net.packed(net.op("RESHAPE", [inside, net.constant(shape, "INT32")], shape))


def _onnx_member(weights, biases, side):
    from onnx import parser

    start, kernel = (SIZE - side) // 2, ", ".join(map(str, np.transpose(weights).ravel()))
    return parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        member (uint8[1, {SIZE}, {SIZE}, 3] picture)
            => (float[1, 3] scores, float[1, {side}, {side}, 3] logits)
        <float[3, 3] kernel = {{{kernel}}}, float[3] bias = {{{", ".join(map(str, biases))}}},
         int64[2] first = {{{start}, {start}}}, int64[2] last = {{{start + side}, {start + side}}},
         int64[2] axes = {{1, 2}}>
        {{
            pixels = Cast<to = 1>(picture)
            seen = Slice(pixels, first, last, axes)
            product = MatMul(seen, kernel)
            logits = Add(product, bias)
            mean = ReduceMean<axes = [1, 2], keepdims = 0>(logits)
            scores = Softmax(mean)
        }}""").SerializeToString()
