"""`skinedge export`: from a run to a bundle, checked through the runner before it takes its place."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tqdm import tqdm

from skinedge import __version__, bundle
from skinedge.errors import SkinedgeError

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
    formats, verifier = TARGETS[target].formats(formats), Verifier(run)
    with replacing(out) as folder:
        entries, graphs, curves = {}, {}, {}
        for settings in tqdm(description.recipe.graphs, "Converting", unit="graph", leave=False):
            record, name = run.record(settings), settings.name
            # A tree's thresholds and a histogram's edges do not survive rounding.
            form = precision if settings.backbones else "float32"
            reference = _graph(settings, record, calibrations.get(name), int8=False)
            verifier.expect(settings, reference)
            graphs[name] = (
                _graph(settings, record, calibrations.get(name), True) if form == "int8" else reference
            )
            tflite = convert.to_tflite(graphs[name], form)
            contents = {f: tflite if f == "tflite" else convert.to_onnx(tflite, form) for f in formats}
            entries[name] = {
                "name": name,
                "kind": settings.kind,
                "input_size": INPUT_SIZE,
                "segmented": settings.segmented,
                "files": {f: _file(folder, f"{name}.{f}", content) for f, content in contents.items()},
            }
            curves[name] = record.facts.get("curve", [])
        manifest = _manifest(description, entries, precision)
        _save(folder, manifest)
        written = bundle.Bundle(folder)
        verifier.check_graphs(written)
        manifest["quality"] = quality(written, run)
        records = {"curves.json": json.dumps(curves).encode(), "seen.txt": run.seen.read_bytes()}
        records = TARGETS[target].files(written, graphs, records, verifier)
        manifest["records"] = {name: _file(folder, name, content) for name, content in records.items()}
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


def _manifest(description: Description, entries: dict[str, dict[str, Any]], precision: str) -> dict[str, Any]:
    assert description.tuning is not None
    data, recipe = description.data, description.recipe
    return {
        "kind": bundle.KIND,
        "format": bundle.FORMAT,
        "written_by": __version__,
        "classes": description.classes,
        "names": {label: name_of(label) for label in description.classes},
        "malignant": description.malignant,
        "precision": precision,
        "vote": recipe.vote,
        "ties": tuning.ties(recipe.ties, description.tuning, len(description.classes), recipe.seed),
        "members": [entries[name] | {"weight": c.weight} for name, c in description.tuning.members.items()],
        "gate": entries["gate"] | {"refusals": list(REFUSALS.values())},
        "segmenter": entries.get("segmenter"),
        "thresholds": description.tuning.thresholds,
        "training": {"data": data.sources, "pictures": data.pictures, "licence": data.licence},
        "quality": None,
        "records": {},
    }


def _save(folder: Path, manifest: dict[str, Any]) -> None:
    write(folder / bundle.MANIFEST, json.dumps(manifest, indent=1) + "\n")


def _file(folder: Path, name: str, content: bytes) -> dict[str, Any]:
    write(folder / name, content)
    return {"file": name, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
