"""`skinedge export`: from a run to a bundle, checked through the runner before it takes its place."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.metrics import recall_score
from tqdm import tqdm

from skinedge import Classifier, __version__, bundle
from skinedge.backends.choose import open_graph
from skinedge.drawn import lesion
from skinedge.errors import BundleError, SkinedgeError
from skinedge.picture import Pixels, load
from skinedge.report import as_cell

from . import convert
from .data.diagnoses import name_of
from .members import module_of
from .members.gate import REFUSALS
from .recipe import INPUT_SIZE, Handcrafted, Member
from .run import Description, Run
from .storage import Record, write
from .targets import phone, web
from .tuning import Calibration

REAL_PICTURES, DRAWN_PICTURES = 100, 20
MOST_DRIFT = 0.15  # The share of the probability that may move, on average.
MOST_GATE_DRIFT = 0.5
_BACKENDS = {"tflite": "cpu", "onnx": "onnx"}
Graph = Callable[[tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class Check:
    """One written file against its float model."""

    name: str
    format: str
    bytes: int
    equal_labels: float
    drift: float
    pictures: str


def export(
    run: Run, out: Path, formats: Sequence[str], precision: str, target: str = "runner"
) -> list[Check]:
    """Every target is a bundle. Those for phones and the web have more files beside it."""
    description = run.read()
    if description.tuning is None:
        raise SkinedgeError(
            f"{run.folder} is not finished: repeat its skinedge train command, without --member"
        )
    if target == "web":
        formats = ["onnx"]
        web.runtime()  # Fail before the conversions, if it cannot be had.
    calibrations = description.tuning.members
    pictures, kind = _check_pictures(run)
    with _replacing(out) as folder:
        entries, graphs, expected, curves = {}, {}, {}, {}
        for settings in tqdm(description.recipe.graphs, "Converting", unit="graph", leave=False):
            record, name = run.record(settings), settings.name
            # A tree's thresholds and a histogram's edges do not survive rounding.
            form = "float32" if isinstance(settings, Handcrafted) else precision
            graphs[name] = _graph(settings, record, calibrations.get(name), form == "int8")
            tflite = convert.to_tflite(graphs[name], form)
            contents = {f: tflite if f == "tflite" else convert.to_onnx(tflite, form) for f in formats}
            files = {f: _file(folder, f"{name}.{f}", content) for f, content in contents.items()}
            entries[name] = {"name": name, "kind": settings.kind, "input_size": INPUT_SIZE, "files": files}
            reference = tf.function(_graph(settings, record, calibrations.get(name), False), autograph=False)
            expected[name] = np.concatenate([reference(pixels[None]) for pixels in pictures])
            curves[name] = record.facts.get("curve", [])
        manifest = _manifest(description, entries, precision)
        _save(folder, manifest)
        written = bundle.Bundle(folder)
        checks = list(_checks(written, pictures, kind, expected))
        manifest["quality"] = _quality(folder, run, _BACKENDS[formats[0]])
        records = {"curves.json": json.dumps(curves).encode(), "seen.txt": run.seen.read_bytes()}
        if target == "phone":
            records |= phone.files(written, graphs)
            for form in formats:
                name = f"ensemble.{form}"
                equal, drift = phone.agreement(written, records[name], form, pictures)
                checks.append(
                    _passed(Check("ensemble", form, len(records[name]), equal, drift, kind), MOST_DRIFT)
                )
        elif target == "web":  # It is made to be published, so it tells nothing of the training pictures.
            records = web.files(written)
        manifest["records"] = {name: _file(folder, name, content) for name, content in records.items()}
        _save(folder, manifest)
    return checks


def _graph(settings: Member, record: Record, calibration: Calibration | None, int8: bool) -> Graph:
    try:
        scores: Graph = module_of(settings).graph(settings, record, int8)
    except (KeyError, ValueError) as error:
        raise SkinedgeError(
            f"the run's weights for {settings.name} do not fit its recipe: {error}"
        ) from error
    if calibration is None:
        return scores
    bias = np.array(calibration.bias, np.float32)
    return lambda picture: tf.nn.softmax(scores(picture) * calibration.scale + bias)


def _manifest(description: Description, entries: dict[str, dict[str, Any]], precision: str) -> dict[str, Any]:
    assert description.tuning is not None
    data = description.data
    return {
        "kind": bundle.KIND,
        "format": bundle.FORMAT,
        "written_by": __version__,
        "classes": description.classes,
        "names": {label: name_of(label) for label in description.classes},
        "malignant": description.malignant,
        "precision": precision,
        "vote": description.recipe.vote,
        "members": [entries[name] | {"weight": c.weight} for name, c in description.tuning.members.items()],
        "gate": entries["gate"] | {"refusals": list(REFUSALS.values())},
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


def _check_pictures(run: Run) -> tuple[list[Pixels], str]:
    real = list(run.pictures("validation"))
    if real:
        spread = real[:: -(-len(real) // REAL_PICTURES)]
        return [load(path, INPUT_SIZE).pixels for path in spread], f"{len(spread)} validation pictures"
    drawn = [load(lesion(seed), INPUT_SIZE).pixels for seed in range(DRAWN_PICTURES)]
    return drawn, f"{len(drawn)} drawn pictures"


def _checks(
    written: bundle.Bundle, pictures: list[Pixels], kind: str, expected: dict[str, np.ndarray]
) -> Iterator[Check]:
    for graph in (*written.members, written.gate):
        for form, file in graph.files.items():
            sessions = open_graph(written, graph, _BACKENDS[form], 1)
            got, wanted = np.array([sessions.run(pixels).scores for pixels in pictures]), expected[graph.name]
            equal = float(np.mean(got.argmax(axis=1) == wanted.argmax(axis=1)))
            gate = graph is written.gate  # Its scores are a verdict: all of it moves, or none.
            drift = 1 - equal if gate else float(np.abs(got - wanted).sum(axis=1).mean() / 2)
            check = Check(graph.name, form, file.path.stat().st_size, equal, drift, kind)
            yield _passed(check, MOST_GATE_DRIFT if gate else MOST_DRIFT)


def _passed(check: Check, most: float) -> Check:
    if not check.drift <= most:
        raise SkinedgeError(
            f"{check.name}.{check.format} has drifted from its float model: {check.drift:.0%} of its "
            f"probability moved, on {check.pictures}. Nothing was written. Try a higher --precision"
        )
    return check


def _quality(folder: Path, run: Run, backend: str) -> dict[str, Any] | None:
    """Balanced accuracy on the run's test pictures, through the runner, where they are at hand."""
    if not (pictures := run.pictures("test")):
        return None
    results = Classifier(folder, backend, gate=False).classify_many(pictures)
    judged = [r for r in tqdm(results, "Testing", len(pictures), leave=False) if r.status == "ok"]
    if not judged:
        return None
    truth = [pictures[Path(result.path or "")] for result in judged]
    said = {member.name: [r.members[i].label for r in judged] for i, member in enumerate(judged[0].members)}

    def balanced(labels: Sequence[str | None]) -> float:
        cells = list(map(as_cell, labels))
        return round(float(recall_score(truth, cells, labels=sorted(set(truth)), average="macro")), 4)

    return {
        "test_pictures": len(judged),
        "balanced_accuracy": balanced([result.label for result in judged]),
        "members": {name: balanced(labels) for name, labels in said.items()},
    }


@contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    """A folder that becomes `out` if all goes well. Only a bundle with nothing else in it is replaced."""
    out = out.resolve()
    if out.exists() and (names := set(os.listdir(out)) - {".DS_Store"}):
        try:
            old = bundle.Bundle(out)
        except BundleError as error:
            raise SkinedgeError(
                f"{out} is not empty, and is not a whole bundle: choose another --out"
            ) from error
        files = [
            *old.records.values(),
            *(f for graph in (*old.members, old.gate) for f in graph.files.values()),
        ]
        if others := names - {bundle.MANIFEST, *(file.path.name for file in files)}:
            raise SkinedgeError(f"{out} holds more than a bundle ({min(others)}): choose another --out")
    beside = next(parent for parent in out.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=beside) as scratch:
        new, aside = Path(scratch, "new"), Path(scratch, "old")
        yield new
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            if out.exists():
                out.rename(aside)
            new.rename(out)
        finally:
            if aside.exists() and not out.exists():
                aside.rename(out)
