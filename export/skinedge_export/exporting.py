"""`skinedge export`: from a run to a bundle, checked through the runner before it takes its place."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from msgspec.structs import asdict, replace
from tqdm import tqdm

from skinedge import bundle
from skinedge.errors import SkinedgeError
from skinedge.manifest import (
    FileEntry,
    GateEntry,
    GraphEntry,
    Manifest,
    Modality,
    Training,
    encode,
    file_entry,
    subset_key,
)

from .convert.output import replacing
from .convert.tflite import picture_spec, to_onnx, to_tflite
from .convert.verify import Check, Verifier
from .data.diagnoses import name_of
from .evaluation.summary import quality
from .models import Graph, gate, graph_of
from .recipe import Trained
from .run import Calibration, Description, MemberCalibration, Run
from .storage import Record, write
from .targets import TARGETS
from .training.calibration import class_priors, ties

FORMATS = ("tflite", "onnx")
PRECISIONS = ("int8", "float16", "float32")


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    formats: Sequence[str] = FORMATS,
    precision: str = "int8",
    target: str = "runner",
    members: Sequence[str] | None = None,
) -> list[Check]:
    """Write a trained run as a bundle, and check the files against the float models.

    Args:
        run: A run's folder, or "shipped".
        out: The bundle's folder. An earlier bundle there is replaced.
        formats: "tflite", "onnx" or both.
        precision: "int8", "float16" or "float32".
        target: "runner", or "phone" or "web", which write more files beside the bundle's.
        members: Only these, with the threshold that was fitted for them. The default is all.

    Returns:
        A check for each file: its `name`, `format`, `bytes`, share of `equal_labels` and `drift`.
    """
    formats = [formats] if isinstance(formats, str) else formats or [""]
    for value, choices in (
        (precision, PRECISIONS),
        (target, TARGETS),
        *((form, FORMATS) for form in formats),
    ):
        if value not in choices:
            raise SkinedgeError(f"expected one of {', '.join(choices)}, got {value!r}")
    source = Run.named(run)
    description = source.finished() if members is None else _with_only(source.finished(), members)
    size, baked = description.recipe.input_size, description.calibrations[0].members
    formats, verifier = (
        TARGETS[target].formats(formats),
        Verifier([s.path for s in source.samples("validation")], size),
    )
    with replacing(Path(out)) as folder:
        entries, tflites, curves = {}, {}, {}
        for settings in tqdm(description.recipe.graphs, "Converting", unit="graph", leave=False):
            record, name = source.record(settings), settings.name
            # A tree's thresholds and a histogram's edges do not survive rounding.
            form = precision if settings.backbones else "float32"
            reference = _graph(settings, record, baked.get(name), int8=False)
            verifier.expect(settings, reference)
            graph = _graph(settings, record, baked.get(name), True) if form == "int8" else reference
            tflites[name] = tflite = to_tflite(graph, form, [picture_spec(size)])
            contents = {f: tflite if f == "tflite" else to_onnx(tflite, form) for f in formats}
            entries[name] = GraphEntry(
                name=name,
                kind=settings.kind,
                input_size=size,
                segmented=settings.segmented,
                crop=getattr(settings, "crop", 0),
                files={f: _file(folder, f"{name}.{f}", content) for f, content in contents.items()},
            )
            curves[name] = record.facts.get("curve", [])
        manifest = _manifest(description, entries, source.record(description.recipe.gate), precision)
        write(folder / bundle.MANIFEST, encode(manifest))
        written = bundle.Bundle(folder)
        verifier.check(written)
        manifest.quality = quality(folder, source.samples("test"))
        records = {"curves.json": json.dumps(curves).encode(), "seen.txt": source.seen.read_bytes()}
        records = TARGETS[target].files(written, tflites, records, verifier)
        manifest.records = {name: _file(folder, name, content) for name, content in records.items()}
        write(folder / bundle.MANIFEST, encode(manifest))
    return verifier.checks


def _with_only(description: Description, names: Sequence[str]) -> Description:
    """An early exit is fitted for all members, so fewer have none."""
    known = [member.name for member in description.recipe.members]
    names = names.split(",") if isinstance(names, str) else names
    if not names or set(names) - set(known):
        raise SkinedgeError(f"expected members among {', '.join(known)}, got {', '.join(names) or 'none'}")
    if set(names) == set(known):
        return description
    if subset_key(set(names)) not in description.calibrations[0].thresholds:
        raise SkinedgeError(f"the run has no referral threshold for the members {', '.join(names)}")
    calibrations = [
        Calibration(
            one.modality,
            {name: member for name, member in one.members.items() if name in names},
            {key: value for key, value in one.thresholds.items() if set(key.split(",")) <= set(names)},
        )
        for one in description.calibrations
    ]
    recipe = replace(
        description.recipe, members=tuple(m for m in description.recipe.members if m.name in names)
    )
    ranking = [name for name in description.ranking if name in names]
    return replace(description, recipe=recipe, calibrations=calibrations, ranking=ranking)


def _graph(settings: Trained, record: Record, calibration: MemberCalibration | None, int8: bool) -> Graph:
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


def _manifest(
    description: Description, entries: dict[str, GraphEntry], gate_record: Record, precision: str
) -> Manifest:
    data, recipe, refusals = description.data, description.recipe, gate.refusals(gate_record)
    return Manifest(
        classes=description.classes,
        names={label: name_of(label) for label in description.classes},
        malignant=description.malignant,
        precision=precision,
        vote=recipe.vote,
        ties=ties(description),
        members=[entries[member.name] for member in recipe.members],
        gate=GateEntry(
            **asdict(entries["gate"]), refusals=list(refusals.values()), reason_codes=list(refusals)
        ),
        segmenter=entries.get("segmenter"),
        modalities=[modality_of(one, description) for one in description.calibrations],
        training=Training(data=data.sources, pictures=data.pictures, licence=data.licence),
    )


def modality_of(calibration: Calibration, description: Description) -> Modality:
    """Relative to the first modality's calibration, which is inside the graphs."""
    own, baked = calibration.members, description.calibrations[0].members
    scales = {name: own[name].scale / baked[name].scale for name in own}
    return Modality(
        name=calibration.modality,
        weights={name: member.weight for name, member in own.items()},
        scales=scales,
        biases={name: (own[name].bias - scales[name] * np.array(baked[name].bias)).tolist() for name in own},
        thresholds=calibration.thresholds,
        priors=class_priors(description).tolist(),
        early_exit=calibration.early_exit,
    )


def _file(folder: Path, name: str, content: bytes) -> FileEntry:
    write(folder / name, content)
    return file_entry(name, content)
