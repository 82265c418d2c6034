"""TFLite model metadata, which MediaPipe, ML Kit and Android Studio read.

The generated classes of its schema come only with tflite-support and MediaPipe, whose requirements clash
with ours. Each class here is a table of metadata_schema.fbs, with its fields in the schema's order, up to
the last that we fill.
"""

import io
import zipfile
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from skinedge import __version__
from skinedge.bundle import Bundle

from ..convert import flatbuffer
from .decision import DESCRIPTIONS, output_labels

FEATURE_PROPERTIES, IMAGE_PROPERTIES = 1, 2  # ContentProperties
RGB = 1  # ColorSpaceType
TENSOR_AXIS_LABELS = 2  # AssociatedFileType
LABEL_FILES = {"decision": "labels.txt", "probabilities": "classes.txt"}  # Others have their output's name.


@dataclass
class AssociatedFile:
    name: str
    description: str | None = None
    type: int = TENSOR_AXIS_LABELS


@dataclass
class FeatureProperties:
    pass


@dataclass
class ImageProperties:
    color_space: int = RGB


@dataclass
class Content:
    content_properties_type: int
    content_properties: FeatureProperties | ImageProperties


@dataclass
class Stats:
    max: np.ndarray
    min: np.ndarray


@dataclass(kw_only=True)
class TensorMetadata:
    name: str
    description: str
    dimension_names: None = None
    content: Content
    process_units: None = None
    stats: Stats | None = None
    associated_files: list[AssociatedFile] | None = None


@dataclass(kw_only=True)
class SubGraphMetadata:
    name: None = None
    description: None = None
    input_tensor_metadata: list[TensorMetadata]
    output_tensor_metadata: list[TensorMetadata]


@dataclass(kw_only=True)
class ModelMetadata:
    name: str
    description: str
    version: str
    subgraph_metadata: list[SubGraphMetadata]
    author: None = None
    license: str
    associated_files: None = None
    min_parser_version: str = "1.0.0"


def label_files(bundle: Bundle) -> dict[str, str]:
    """A file for each output, with a line for each of its values."""
    return {
        LABEL_FILES.get(output, f"{output}.txt"): "\n".join(lines) + "\n"
        for output, lines in output_labels(bundle).items()
    }


def packed_with_metadata(model: schema.ModelT, bundle: Bundle) -> bytes:
    """The ensemble's file. Its label files go in an uncompressed ZIP archive at its end."""
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, _describe(bundle)), b"M001")
    flatbuffer.add_metadata(model, bytes(builder.Output()))
    file = io.BytesIO(flatbuffer.packed(model))
    with zipfile.ZipFile(file, "a") as archive:
        for name, text in label_files(bundle).items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return file.getvalue()


def _describe(bundle: Bundle) -> ModelMetadata:
    picture = TensorMetadata(
        name="picture",
        description=f"The upright sRGB photo without borders, squashed to {bundle.input_size} px square.",
        content=Content(IMAGE_PROPERTIES, ImageProperties()),
        stats=Stats(max=np.array([255], np.float32), min=np.array([0], np.float32)),
    )
    outputs = [
        TensorMetadata(
            name=name,
            description=DESCRIPTIONS[name],
            content=Content(FEATURE_PROPERTIES, FeatureProperties()),
            associated_files=[AssociatedFile(file)],
        )
        for name, file in zip(output_labels(bundle), label_files(bundle), strict=True)
    ]
    return ModelMetadata(
        name="skinedge",
        description="Classifies a picture of a skin lesion. It supports a clinician and never diagnoses.",
        version=f"{__version__}+{bundle.model}",
        subgraph_metadata=[SubGraphMetadata(input_tensor_metadata=[picture], output_tensor_metadata=outputs)],
        license=bundle.licence,
    )


def _write(builder: flatbuffers.Builder, value: Any) -> int:
    """The offset of a string, an array, a list or a table. A table's integers are one-byte enums."""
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
    fields = [getattr(value, name) for name in value.__dataclass_fields__]
    offsets = [0 if isinstance(field, int | None) else _write(builder, field) for field in fields]
    builder.StartObject(len(fields))
    for slot, (field, offset) in enumerate(zip(fields, offsets, strict=True)):
        if isinstance(field, int):
            builder.PrependUint8Slot(slot, field, 0)
        else:
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    return int(builder.EndObject())
