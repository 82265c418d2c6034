"""Checking written files, through the runner, against the models that they were converted from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.metrics import recall_score
from tqdm import tqdm

from skinedge import Classifier
from skinedge.backends.choose import open_graph
from skinedge.bundle import Bundle
from skinedge.drawn import lesion
from skinedge.errors import SkinedgeError
from skinedge.manifest import Quality
from skinedge.picture import load
from skinedge.report import as_cell

from ..models.job import Graph
from ..recipe import INPUT_SIZE, Trained
from ..run import Run

REAL_PICTURES, DRAWN_PICTURES = 100, 20
MOST_DRIFT = 0.15  # The share of the probability that may move, on average.
LEAST_EQUAL_VERDICTS = 0.5  # Of the gate's. Drawn pictures lie near its limits.
BACKENDS = {"tflite": "cpu", "onnx": "onnx"}


@dataclass(frozen=True)
class Check:
    """One written file. The segmenter's labels are those of pixels."""

    name: str
    format: str
    bytes: int
    equal_labels: float
    drift: float
    pictures: str


class Verifier:
    """Collects `checks`, on the run's validation pictures or else on drawn ones. A failed one raises."""

    def __init__(self, run: Run) -> None:
        real = list(run.pictures("validation"))
        spread = real[:: -(-len(real) // REAL_PICTURES)] if real else list(map(lesion, range(DRAWN_PICTURES)))
        self.pictures = [load(picture, INPUT_SIZE).pixels for picture in spread]
        self.kind = f"{len(spread)} {'validation' if real else 'drawn'} pictures"
        self.checks: list[Check] = []
        self._cut_outs = self.pictures
        self._expected: dict[str, np.ndarray] = {}

    def expect(self, settings: Trained, reference: Graph) -> None:
        """Note what a float model says. The segmenter comes before the members that need it."""
        function = tf.function(reference, autograph=False)
        outputs = [function(p[None]) for p in (self._cut_outs if settings.segmented else self.pictures)]
        self._expected[settings.name] = np.concatenate([output["scores"] for output in outputs])
        if settings.kind == "segmenter":
            self._cut_outs = [output["cut_out"][0].numpy() for output in outputs]

    def check_graphs(self, written: Bundle) -> None:
        for graph in written.graphs:
            pictures = self._cut_outs if graph.segmented else self.pictures
            for form, file in graph.files.items():
                sessions = open_graph(written, graph, BACKENDS[form], 1)
                both = np.array([[sessions.run(p).scores for p in pictures], self._expected[graph.name]])
                got, wanted = np.stack([both, 1 - both], axis=-1) if graph is written.segmenter else both
                equal = float(np.mean(got.argmax(axis=-1) == wanted.argmax(axis=-1)))
                drift = float(np.abs(got - wanted).sum(axis=-1).mean() / 2)
                self.add(graph.name, form, file.path.stat().st_size, equal, drift, "its float model")

    def add(self, name: str, form: str, size: int, equal: float, drift: float, against: str) -> None:
        self.checks.append(Check(name, form, size, equal, drift, self.kind))
        if name == "gate":  # Its scores are no probabilities.
            passed, change = equal >= LEAST_EQUAL_VERDICTS, f"{1 - equal:.0%} of its verdicts changed"
        else:
            passed, change = drift <= MOST_DRIFT, f"{drift:.0%} of its probability moved"
        if not passed:
            raise SkinedgeError(
                f"{name}.{form} has drifted from {against}: {change}, on {self.kind}. "
                "Nothing was written. Try a higher --precision"
            )


def quality(written: Bundle, run: Run) -> Quality | None:
    """Balanced accuracy on the run's test pictures, through the runner, where they are at hand."""
    if not (pictures := run.pictures("test")):
        return None
    results = Classifier(written.folder, BACKENDS[next(iter(written.gate.files))], gate=False).classify_many(
        pictures
    )
    judged = [r for r in tqdm(results, "Testing", len(pictures), leave=False) if r.status == "ok"]
    if not judged:
        return None
    truth = [pictures[Path(result.path or "")] for result in judged]
    said = {member.name: [r.members[i].label for r in judged] for i, member in enumerate(judged[0].members)}

    def balanced(labels: Sequence[str | None]) -> float:
        cells = list(map(as_cell, labels))
        return round(float(recall_score(truth, cells, labels=sorted(set(truth)), average="macro")), 4)

    return Quality(
        test_pictures=len(judged),
        balanced_accuracy=balanced([result.label for result in judged]),
        members={name: balanced(labels) for name, labels in said.items()},
    )
