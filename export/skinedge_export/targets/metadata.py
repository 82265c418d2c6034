"""TFLite model metadata, which MediaPipe, ML Kit and Android Studio read.

Its writers, tflite-support and MediaPipe's, do not install beside current TensorFlow. The tables here
follow metadata_schema.fbs: a table is a dict from a field's position to its value.
"""

import io
import zipfile
from typing import Any

import flatbuffers
import numpy as np

from skinedge import __version__
from skinedge.bundle import Bundle

from .decision import OUTPUTS

_FEATURE, _IMAGE = 1, 2  # ContentProperties
_RGB = 1  # ColorSpaceType
_AXIS_LABELS = 2  # AssociatedFileType


def label_files(bundle: Bundle) -> dict[str, str]:
    """For each output, the names of its values."""
    labels = [[*bundle.classes, "unusable"], bundle.classes, ["malignancy"], ["refer"]]
    names = ["labels.txt", "classes.txt", "malignancy.txt", "refer.txt"]
    return {name: "\n".join(lines) + "\n" for name, lines in zip(names, labels, strict=True)}


def describe(bundle: Bundle) -> bytes:
    picture = {  # TensorMetadata: name, description, content, stats
        0: "picture",
        1: f"The whole upright sRGB frame without black borders, squashed to {bundle.input_size} px square.",
        3: {0: _IMAGE, 1: {0: _RGB}},
        5: {0: np.array([255], np.float32), 1: np.array([0], np.float32)},
    }
    outputs = [  # TensorMetadata: name, description, content, associated files
        {0: name, 1: description, 3: {0: _FEATURE, 1: {}}, 6: [{0: file, 2: _AXIS_LABELS}]}
        for (name, description), file in zip(OUTPUTS.items(), label_files(bundle), strict=True)
    ]
    model = {  # ModelMetadata: name, description, version, subgraphs, licence, least parser version
        0: "skinedge",
        1: "Classifies a picture of a skin lesion. It supports a clinician and never diagnoses.",
        2: __version__,
        3: [{2: [picture], 3: outputs}],
        5: bundle.licence,
        7: "1.0.0",
    }
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, model), b"M001")
    return bytes(builder.Output())


def with_files(tflite: bytes, files: dict[str, str]) -> bytes:
    """Associated files go in an uncompressed ZIP archive at the model's end."""
    file = io.BytesIO(tflite)
    with zipfile.ZipFile(file, "a") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return file.getvalue()


def _write(builder: flatbuffers.Builder, value: Any) -> int:
    """The offset of a string, an array, a list or a table. A table's integers are one byte each."""
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, np.ndarray):
        return int(builder.CreateNumpyVector(value))
    if isinstance(value, list):
        items = [_write(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return int(builder.EndVector())
    offsets = {slot: _write(builder, field) for slot, field in value.items() if not isinstance(field, int)}
    builder.StartObject(max(value, default=0) + 1)
    for slot, field in value.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            builder.PrependUint8Slot(slot, field, 0)
    return int(builder.EndObject())
