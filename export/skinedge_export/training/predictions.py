"""What a run's graphs say of pictures that they were not trained on."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..data.dataset import Sample
from ..data.diagnoses import code_of
from ..data.split import folds
from ..data.store import Part
from ..models import graph_of
from ..recipe import Recipe, Trained
from ..run import Description, Run
from ..storage import Record
from .batching import batches, traced

FOLDS = 5


@dataclass(frozen=True)
class Predictions:
    """Of N pictures, M members and C classes."""

    logits: np.ndarray
    """(N, M, C)."""
    truth: np.ndarray
    """(N, C): the classes that the label allows. "benign" allows every benign class."""
    lesions: np.ndarray
    sources: np.ndarray
    modalities: np.ndarray
    """As the gate sees it: an index of the run's calibrations."""
    accepted: np.ndarray

    def where(self, kept: np.ndarray) -> "Predictions":
        return Predictions(*(getattr(self, field.name)[kept] for field in fields(self)))


def assign_folds(samples: Sequence[Sample], seed: int) -> np.ndarray:
    """For out-of-fold predictions. With very few lesions, each is a fold."""
    names, groups = np.unique([sample.group for sample in samples], return_inverse=True)
    enough = len(names) >= FOLDS and max(Counter(sample.label for sample in samples).values()) >= FOLDS
    return np.array(folds(samples, FOLDS, seed)) if enough else groups


def cutter(run: Run, recipe: Recipe, settings: Trained) -> Callable[[Pixels], Pixels]:
    """From a batch of pictures to what a member with these settings is given."""
    if not (settings.segmented and recipe.segmenter):
        return np.asarray
    if not run.member(recipe.segmenter).exists():
        raise SkinedgeError("a segmented member needs the segmenter first: add --member segmenter")
    return _cut_out(run, recipe.segmenter, recipe.input_size)


@lru_cache(maxsize=1)  # Members share it, and tracing it takes seconds.
def _cut_out(run: Run, segmenter: Trained, size: int) -> Callable[[Pixels], Pixels]:
    outline = traced(graph_of(segmenter, run.record(segmenter), int8=False), size)
    return lambda batch: outline(batch)["cut_out"].numpy()


def outputs(
    settings: Trained, record: Record, part: Part, cut_out: Callable[[Pixels], Pixels] = np.asarray
) -> dict[str, np.ndarray]:
    """A graph's outputs by name, but for activation maps. The part must have pictures."""
    graph = traced(graph_of(settings, record, int8=False), part.store.size)
    found = [{k: v for k, v in graph(cut_out(batch)).items() if k != "activation"} for batch in batches(part)]
    return {name: np.concatenate([one[name] for one in found]) for name in found[0]}


def predict(run: Run, description: Description, part: Part, logits: np.ndarray | None = None) -> Predictions:
    """With the run's own members, unless their `logits` are given."""
    recipe, samples = description.recipe, part.samples
    verdicts = {"scores": np.empty((0, 1))}
    if samples:
        verdicts = outputs(recipe.gate, run.record(recipe.gate), part)
    if logits is None:
        logits = np.empty((len(part), len(recipe.members), len(description.classes)))
        for index, settings in enumerate(recipe.members if samples else ()):
            found = outputs(settings, run.record(settings), part, cutter(run, recipe, settings))
            logits[:, index] = found["scores"]
    return Predictions(
        logits,
        truth_of(samples, description),
        np.array([sample.lesion for sample in samples]),
        np.array([sample.source for sample in samples]),
        verdicts.get("modality", np.ones((len(part), 1))).argmax(axis=1),
        verdicts["scores"].argmax(axis=1) == 0,
    )


def truth_of(samples: Sequence[Sample], description: Description) -> np.ndarray:
    """A label that is no class of the model allows all those that are as malignant or benign as it is."""
    codes = np.array([code_of(label) for label in description.classes])
    malignant = np.isin(description.classes, description.malignant)
    truth = np.zeros((len(samples), len(codes)), bool)
    for row, sample in zip(truth, samples, strict=True):
        same = codes == code_of(sample.label)
        row[:] = same if same.any() else malignant == sample.malignant
    return truth
