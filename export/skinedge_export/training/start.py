"""`--start-from`: an earlier run whose networks a new one goes on from."""

from pathlib import Path

import numpy as np

from skinedge.errors import SkinedgeError

from ..data import seen
from ..data.dataset import Sample
from ..recipe import Cnn, Trained
from ..run import Description, Run
from ..storage import Record


def _shape(settings: Cnn) -> tuple[object, ...]:
    return settings.backbone, settings.head_filters, settings.head_units


class Start:
    def __init__(self, folder: Path, new: Description, parts: dict[str, list[Sample]]) -> None:
        self._run, self._classes = Run(folder), new.classes
        self.description = self._run.read()
        self.seen = seen.Seen.parse(self._run.seen.read_bytes())
        self._members = {settings.name: settings for settings in self.description.recipe.members}
        if not any(map(self.has, new.recipe.members)):
            raise SkinedgeError(
                f"{folder} has no trained network with the name, backbone and head of a member"
            )
        if self.description.data.fingerprint != new.data.fingerprint:
            self.seen.check(parts, str(folder))

    def has(self, settings: Trained) -> bool:
        before = self._members.get(settings.name)
        return (
            isinstance(settings, Cnn)
            and isinstance(before, Cnn)
            and _shape(before) == _shape(settings)
            and self._run.member(before).exists()
        )

    def record(self, settings: Trained) -> Record | None:
        if not self.has(settings):
            return None
        record = self._run.record(settings)
        kept = np.equal.outer(np.array(self.description.classes), np.array(self._classes))
        for name in ("head.weight", "head.bias"):
            record.arrays[name] = record.arrays[name].astype(np.float32) @ kept
        return record
