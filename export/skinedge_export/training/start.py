"""`--start-from`: an earlier run that a new one goes on from."""

import msgspec
import numpy as np

from skinedge.errors import SkinedgeError

from ..data.dataset import Dataset
from ..data.diagnoses import COARSE, code_of
from ..data.seen import Seen
from ..recipe import Cnn, Features, Recipe, Trained
from ..run import Description, Run
from ..storage import Record


class Start:
    def __init__(self, run: Run) -> None:
        self.run, self.description = run, run.read()
        self.seen = Seen.parse(run.seen.read_bytes())
        self._graphs = {settings.name: settings for settings in self.description.recipe.graphs}

    def check(self, new: Description, dataset: Dataset) -> None:
        if not any(map(self.has, new.recipe.members)):
            raise SkinedgeError(
                f"{self.run.folder} has no trained network with the name, backbone and head of a member"
            )
        if self.description.data.fingerprint != new.data.fingerprint:
            self.seen.check(dataset.parts, str(self.run.folder))

    def lacking(self, classes: list[str]) -> list[str]:
        """Its classes that a data set lacks. None carry over to data that is labelled in other terms."""
        codes = set(map(code_of, classes))
        own = {code_of(label): label for label in self.description.classes}
        if codes.isdisjoint(own) or (codes ^ own.keys()) & set(COARSE):
            return []
        return [label for code, label in own.items() if code not in codes]

    def has(self, settings: Trained) -> bool:
        """Whether a member can start from this run's of the same name."""
        before = self._graphs.get(settings.name)
        if not before or before.kind != settings.kind or not self.run.member(before).exists():
            return False
        if isinstance(settings, Cnn) and isinstance(before, Cnn) and settings.kind == "cnn":
            return _shape(before) == _shape(settings)
        return isinstance(settings, Features) and settings.head_only and _same(before, settings)

    def shares(self, recipe: Recipe, settings: Trained) -> bool:
        """Whether the gate or the segmenter can be taken as it is."""
        same = (
            self._graphs.get(settings.name) == settings
            and self.description.recipe.input_size == recipe.input_size
        )
        return same and settings.kind in ("gate", "segmenter") and self.run.member(settings).exists()

    def record(self, settings: Trained, new: Description) -> Record:
        """A member, with a head for the new classes."""
        record, old = self.run.record(settings), self.description
        codes = np.array([code_of(label) for label in old.classes])
        malignant = np.isin(old.classes, old.malignant)
        # A new class "benign" or "malignant" starts as the mean of the old classes that it covers.
        mapping = np.column_stack([
            malignant == (code == "malignant") if code in COARSE and code not in codes else codes == code
            for code in map(code_of, new.classes)
        ])  # fmt: skip
        mapping = (mapping / mapping.sum(axis=0).clip(1)).astype(np.float32)
        for name, default in (("head.weight", np.eye(len(codes))), ("head.bias", np.zeros(len(codes)))):
            record.arrays[name] = record.arrays.get(name, default).astype(np.float32) @ mapping
        return record


def _shape(settings: Cnn) -> tuple[object, ...]:
    return settings.backbone, settings.head_filters, settings.head_units


def _same(one: Trained, other: Trained) -> bool:
    return msgspec.structs.replace(one, head_only=other.head_only) == other
