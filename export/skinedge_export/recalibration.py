"""`skinedge calibrate`: a trained model's calibration and threshold, fitted to other pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from skinedge.errors import SkinedgeError
from skinedge.manifest import subset_key

from . import comparison
from .data.dataset import DataOptions, Findings, Sample, for_training
from .data.seen import fingerprint
from .data.split import given_parts
from .data.store import Part, PixelStore
from .run import Calibration, Description, Run
from .storage import write
from .training import calibration
from .training.predictions import Predictions, predict
from .training.request import Log
from .training.start import Start


def recalibrate(
    data: Sequence[Path], run: Run, source: Run, options: DataOptions, sensitivity: float, log: Log
) -> dict[str, Any]:
    old, earlier, start = source.finished(), run.earlier(), Start(source)
    store = PixelStore(old.recipe.input_size, run.scratch())
    samples, findings = _read(data, options, start, store)
    facts = msgspec.structs.replace(old.data, fingerprint=fingerprint({"calibration": samples}))
    if earlier and (earlier.data, earlier.start) != (facts, old):
        raise SkinedgeError(f"{run.folder} holds another run: choose another --out")

    predictions = predict(source, old, Part(samples, np.zeros(len(samples), np.int64), store))
    usable = predictions.accepted & predictions.truth.any(axis=1)
    for sample in (sample for sample, kept in zip(samples, usable, strict=True) if not kept):
        findings.add("Left out, as the model does not judge them", sample.path)
    samples, predictions = [samples[index] for index in np.flatnonzero(usable)], predictions.where(usable)
    if not samples:
        raise SkinedgeError("\n".join(["no picture is left to calibrate on", *findings.lines()]))
    for line in findings.lines():
        log(line)

    new = msgspec.structs.replace(old, data=facts, sensitivity=sensitivity, start=old)
    new.calibrations = [
        _refitted(predictions.where(predictions.modalities == index), new, before, log)
        for index, before in enumerate(old.calibrations)
    ]
    run.save(msgspec.structs.replace(new, calibrations=[]))  # Unfinished, until every file is there.
    for settings in old.recipe.graphs:
        source.record(settings).save(run.member(settings))
    run.save_split({"validation": samples})
    write(run.seen, start.seen.plus((), samples).text())
    run.save(new)

    before = comparison.answers(predictions, old, old.calibrations)
    after = comparison.out_of_fold(samples, predictions, new, list(old.calibrations))
    return comparison.compare(samples, before, after)


def _read(
    data: Sequence[Path], options: DataOptions, start: Start, store: PixelStore
) -> tuple[list[Sample], Findings]:
    """All pictures but those that the user set aside for a test, and those that the model was trained on."""
    known = start.description
    dataset = for_training(
        data, options, known_classes=known.classes, known_malignant=known.malignant, readable=store.add
    )
    changed = [
        s.label
        for s in dataset.samples
        if s.label in known.classes and s.malignant != (s.label in known.malignant)
    ]
    if changed:
        raise SkinedgeError(
            f"calibrate cannot change whether {changed[0]} is malignant: leave out --malignant, or train"
        )
    _, given = given_parts(dataset.samples, options.split, Findings(), options.id_column)
    samples = []
    for sample, seen in zip(dataset.samples, start.seen.find(dataset.samples, ["trained"]), strict=True):
        if seen:
            dataset.findings.add(f"Left out, as the model was trained on {seen}", sample.path)
        elif given.get(sample.group) == "test":
            dataset.findings.add("Left out, as they are for the test", sample.path)
        else:
            samples.append(sample)
    return samples, dataset.findings


def _refitted(
    predictions: Predictions, description: Description, before: Calibration, log: Log
) -> Calibration:
    key, name = subset_key(before.members), f"The threshold for {before.modality or 'all'} pictures"
    lesions = calibration.malignant_lesions(predictions, description)
    needed = calibration.least_malignant(description.sensitivity)
    if lesions < needed:
        log(
            f"{name} stays at {before.thresholds[key]:.3f}: the data has {lesions} "
            f"such malignant lesions, and a sensitivity of {description.sensitivity:g} needs {needed}."
        )
        return before
    after = calibration.fit(predictions, description, before.modality, before)
    log(f"{name} goes from {before.thresholds[key]:.3f} to {after.thresholds[key]:.3f}.")
    return after
