"""`skinedge export`: from a run to a bundle, checked through the runner before it takes its place."""

import json
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf
from msgspec.structs import asdict
from tqdm import tqdm

from skinedge import bundle
from skinedge.errors import SkinedgeError
from skinedge.manifest import (
    FORMAT_2_REASON_CODES,
    FileEntry,
    GateEntry,
    GraphEntry,
    Manifest,
    Training,
    baked_modality,
    encode,
    file_entry,
)

from .convert import tflite as convert
from .convert.output import replacing
from .convert.verify import Check, Verifier, quality
from .data.diagnoses import name_of
from .models import graph_of
from .models.gate import REFUSALS
from .models.job import Graph
from .recipe import INPUT_SIZE, Trained
from .run import Description, Run
from .storage import Record, write
from .targets import TARGETS
from .training import calibration as tuning


def export(
    run: Run, out: Path, formats: Sequence[str], precision: str, target: str = "runner"
) -> list[Check]:
    """Every target is a bundle. Those for phones and the web have more files beside it."""
    description = run.read()
    if description.tuning is None:
        raise SkinedgeError(
            f"{run.folder} is not finished: repeat its skinedge train command, without --member"
        )
    calibrations = description.tuning.members
    formats, verifier = (
        TARGETS[target].formats(formats),
        Verifier(list(run.pictures("validation")), INPUT_SIZE),
    )
    with replacing(out) as folder:
        entries, tflites, curves = {}, {}, {}
        for settings in tqdm(description.recipe.graphs, "Converting", unit="graph", leave=False):
            record, name = run.record(settings), settings.name
            # A tree's thresholds and a histogram's edges do not survive rounding.
            form = precision if settings.backbones else "float32"
            reference = _graph(settings, record, calibrations.get(name), int8=False)
            verifier.expect(settings, reference)
            graph = _graph(settings, record, calibrations.get(name), True) if form == "int8" else reference
            tflites[name] = tflite = convert.to_tflite(graph, form, [convert.picture_spec(INPUT_SIZE)])
            contents = {f: tflite if f == "tflite" else convert.to_onnx(tflite, form) for f in formats}
            entries[name] = GraphEntry(
                name=name,
                kind=settings.kind,
                input_size=INPUT_SIZE,
                segmented=settings.segmented,
                crop=getattr(settings, "crop", 0),
                files={f: _file(folder, f"{name}.{f}", content) for f, content in contents.items()},
            )
            curves[name] = record.facts.get("curve", [])
        manifest = _manifest(description, entries, precision)
        _save(folder, manifest)
        written = bundle.Bundle(folder)
        verifier.check(written)
        manifest.quality = quality(written, run)
        records = {"curves.json": json.dumps(curves).encode(), "seen.txt": run.seen.read_bytes()}
        records = TARGETS[target].files(written, tflites, records, verifier)
        manifest.records = {name: _file(folder, name, content) for name, content in records.items()}
        _save(folder, manifest)
    return verifier.checks


def _graph(settings: Trained, record: Record, calibration: tuning.Calibration | None, int8: bool) -> Graph:
    try:
        graph = graph_of(settings, record, int8)
    except (KeyError, ValueError) as error:
        raise SkinedgeError(
            f"the run's weights for {settings.name} do not fit its recipe: {error}"
        ) from error
    if calibration is None:
        return graph

    def calibrated(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = graph(picture)
        return outputs | {"scores": tf.nn.softmax(outputs["scores"] * calibration.scale + calibration.bias)}

    return calibrated


def _manifest(description: Description, entries: dict[str, GraphEntry], precision: str) -> Manifest:
    assert description.tuning is not None
    data, recipe, classes = description.data, description.recipe, description.classes
    weights = {name: calibration.weight for name, calibration in description.tuning.members.items()}
    return Manifest(
        classes=classes,
        names={label: name_of(label) for label in classes},
        malignant=description.malignant,
        precision=precision,
        vote=recipe.vote,
        ties=tuning.ties(recipe.ties, description.tuning, len(classes), recipe.seed),
        members=[entries[name] for name in weights],
        gate=GateEntry(
            **asdict(entries["gate"]), refusals=list(REFUSALS.values()), reason_codes=FORMAT_2_REASON_CODES
        ),
        segmenter=entries.get("segmenter"),
        modalities=[baked_modality(None, weights, description.tuning.thresholds, len(classes))],
        training=Training(data=data.sources, pictures=data.pictures, licence=data.licence),
    )


def _save(folder: Path, manifest: Manifest) -> None:
    write(folder / bundle.MANIFEST, encode(manifest))


def _file(folder: Path, name: str, content: bytes) -> FileEntry:
    write(folder / name, content)
    return file_entry(name, content)
