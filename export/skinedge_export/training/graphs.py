"""Training a run's graphs one after another, each by the trainer of its kind."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skinedge.errors import SkinedgeError

from .. import backbones
from ..data.store import Part
from ..models import gate as gate_model
from ..recipe import Member, Segmenter, Trained
from ..run import Description, Run
from ..storage import Record
from . import cnn, distillation, features, gate, head, segmenter
from .job import Job
from .predictions import assign_folds, cutter, outputs
from .request import Log
from .start import Start

LEAST_SHARE = 0.1  # Of the pictures, for their modality to count as one that the data has.
TRAINERS: dict[str, Callable[[Any, Job], Record]] = {
    "cnn": cnn.train,
    "features": features.train,
    "handcrafted": features.train,
    "gate": gate.train,
    "segmenter": segmenter.train,
}


class Trainer:
    """`job` has what all of the run's graphs share."""

    def __init__(self, run: Run, description: Description, job: Job, start: Start | None) -> None:
        self._run, self._description, self._job, self._start = run, description, job, start
        self._recipe = description.recipe

    def check(self, graphs: Sequence[Member | Segmenter]) -> None:
        """Fail now, not after hours of training the graphs before the one that cannot be trained."""
        for settings in graphs:
            if settings.head_only and not self._starts(settings):
                raise SkinedgeError(f"{settings.name} has head_only, but no --start-from with that member")
            if not (self._starts(settings) or self._carried(settings)):
                for name in settings.backbones:
                    backbones.check(name, settings.sizes, self._job.weights, settings.pretrained)
            if (
                self._distils(settings)
                and self._recipe.teacher
                and not self._run.member(self._recipe.teacher).exists()
            ):
                distillation.check_installed()

    def train(self, graphs: Sequence[Member | Segmenter], log: Log) -> None:
        for settings in graphs:
            if self._run.member(settings).exists():
                log(f"{settings.name} is trained already.")
            elif self._start and self._carried(settings):
                log(f"The {settings.name} is carried over.")
                self._carry(settings, self._start.run.record(settings)).save(self._run.member(settings))
            else:
                job = self._job_for(settings)
                self._trainer(settings)(settings, job).save(self._run.member(settings))
                job.checkpoint.unlink(missing_ok=True)

    def out_of_fold(self) -> np.ndarray:
        """(N, M, C) logits of the training pictures, each from members that were trained without it."""
        part = self._job.train
        assigned = assign_folds(part.samples, self._job.seed)
        logits = np.zeros((len(part), len(self._recipe.members), self._job.classes))
        for index, settings in enumerate(self._recipe.members):
            whole = self._job_for(settings)
            for fold in np.unique(assigned):
                held = assigned == fold
                # Soft labels come from a teacher that saw every fold.
                job = replace(
                    whole,
                    train=part.where(~held),
                    soft_labels=None,
                    checkpoint=whole.checkpoint.with_suffix(".fold"),
                )
                job.checkpoint.unlink(missing_ok=True)
                record = self._trainer(settings)(settings, job)
                job.checkpoint.unlink(missing_ok=True)
                if settings.head_only:
                    logits[held, index] = head.logits(settings, record, replace(job, train=part.where(held)))
                else:
                    logits[held, index] = outputs(settings, record, part.where(held), job.cut_out)["scores"]
        return logits

    def _trainer(self, settings: Trained) -> Callable[[Any, Job], Record]:
        return head.train if settings.head_only else TRAINERS[settings.kind]

    def _starts(self, settings: Trained) -> bool:
        return bool(self._start and self._start.has(settings))

    def _distils(self, settings: Trained) -> bool:
        return bool(getattr(settings, "distillation", 0)) and not settings.head_only

    def _carried(self, settings: Trained) -> bool:
        taught_anew = settings.kind == "gate" and any(self._job.negatives.values())
        return bool(self._start and self._start.shares(self._recipe, settings)) and not taught_anew

    def _job_for(self, settings: Trained) -> Job:
        run, teacher, soft = self._run, self._recipe.teacher, None
        if teacher and self._distils(settings):
            soft = distillation.soft_labels(
                teacher, replace(self._job, checkpoint=run.checkpoint(teacher)), run.member(teacher)
            )
        return replace(
            self._job,
            checkpoint=run.checkpoint(settings),
            start=self._start.record(settings, self._description)
            if self._start and self._starts(settings)
            else None,
            soft_labels=soft,
            cut_out=cutter(run, self._recipe, settings),
        )

    def _carry(self, settings: Trained, record: Record) -> Record:
        """A gate accepts only the modalities that the members are now trained and calibrated on."""
        known = gate_model.modalities(record)
        if settings.kind == "gate" and len(known) > 1:
            record.facts["accepted"] = known
            record.facts["accepted"] = _present(known, self._job.train, settings, record)
        return record


def _present(modalities: list[Any], part: Part, settings: Trained, gate_record: Record) -> list[Any]:
    """By the tables, and for a picture that they say nothing of, by the gate."""
    seen = outputs(settings, gate_record, part)["modality"].argmax(axis=1)
    found = [sample.modality or modalities[index] for sample, index in zip(part.samples, seen, strict=True)]
    return [name for name in modalities if found.count(name) >= LEAST_SHARE * len(found)]
