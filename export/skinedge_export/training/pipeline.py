"""`skinedge train`: read the pictures, train what the run lacks, and calibrate it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from skinedge.errors import SkinedgeError
from skinedge.text import table

from ..data.dataset import Dataset, Findings, Sample, for_training, read_unlabelled
from ..data.seen import Seen
from ..data.split import split
from ..data.store import Part, PixelStore
from ..models import gate
from ..recipe import Recipe
from ..run import Description, Run
from ..storage import write
from . import calibration
from .graphs import Trainer
from .job import Job
from .predictions import Predictions, predict
from .request import Log, Request, describe, resume
from .start import Start


@dataclass(frozen=True)
class Finished:
    """A finished run, with what it says of pictures that it was not trained on."""

    description: Description
    held_out: Part
    predictions: Predictions


def train(request: Request, log: Log) -> Finished | None:
    """Goes on from checkpoints. Returns None while graphs remain that `request.members` leaves out."""
    run, start = Run(request.out), Start(request.start) if request.start else None
    recipe, earlier = request.load_recipe(start), run.earlier()
    names = [settings.name for settings in (*recipe.graphs, *filter(None, [recipe.teacher]))]
    if unknown := set(request.members) - set(names):
        raise SkinedgeError(
            f"the recipe has no member {', '.join(sorted(unknown))}: it has {', '.join(names)}"
        )
    store = PixelStore(recipe.input_size, run.scratch())
    dataset, negatives = _read(request, recipe, earlier or (start.description if start else None), store, log)
    recipe = _for_masks(request.load_recipe(start, len(dataset.parts["train"])), dataset, store, start, log)
    description = describe(request, recipe, dataset, negatives, start)
    if start:
        start.check(description, dataset)
    stale = resume(run, earlier, description, request) if earlier else []

    training, validation = dataset.parts["train"], dataset.parts["validation"]
    out_of_fold = start is not None and _validates_out_of_fold(description, validation)
    if out_of_fold:
        training, validation = training + validation, []
    job = _job(request, description, training, validation, negatives, store)
    trainer = Trainer(run, description, job, start)
    chosen = [settings for settings in recipe.graphs if settings.name in (request.members or names)]
    trainer.check([settings for settings in chosen if not set(run.files(settings)) - set(stale)])

    for path in stale:  # Hours of training are set aside, not deleted.
        path.replace(path.with_suffix(".replaced"))
    run.save(description)
    run.save_split(dataset.parts)
    write(run.folder / "findings.txt", "".join(f"{line}\n" for line in dataset.findings.lines(most=None)))
    write(run.seen, (start.seen if start else Seen()).plus(training + negatives, validation).text())
    if any(member.head_only for member in recipe.members):
        log("Only each member's last layer is fitted. --set head_only=false trains the whole networks.")
    trainer.train(chosen, log)
    if lacking := [settings.name for settings in recipe.graphs if not run.member(settings).exists()]:
        log(f"Still to train: {', '.join(lacking)}.")
        return None

    held_out, logits = job.validation, None
    if start and out_of_fold:
        log("Fitting the calibration on out-of-fold predictions.")
        new = np.array([not what for what in start.seen.find(training, ["trained"])])
        held_out, logits = job.train.where(new), trainer.out_of_fold()[new]
    return _finish(run, description, held_out, predict(run, description, held_out, logits), log)


def _read(
    request: Request, recipe: Recipe, known: Description | None, store: PixelStore, log: Log
) -> tuple[Dataset, list[Sample]]:
    """The data set, and the negatives that the gate learns from. `known` tells what is malignant."""
    dataset = for_training(
        request.data,
        request.options,
        seed=recipe.seed,
        fold=request.fold,
        binary=recipe.binary,
        known_classes=known.classes if known else (),
        known_malignant=known.malignant if known else (),
        readable=store.add,
    )
    negatives = read_unlabelled(request.negatives, "other", dataset.findings)
    negatives += read_unlabelled(request.clinical, "clinical", dataset.findings)
    readable = store.add(negatives, dataset.findings)
    # A tenth of the negatives stays unseen, so that the gate can be measured on them.
    parts = split([sample for sample in negatives if sample.path in readable], None, recipe.seed, Findings())
    for line in (*dataset.findings.lines(), *table(dataset.table(), left=2).split("\n")):
        log(line)
    return dataset, parts["train"] + parts["validation"]


def _for_masks(recipe: Recipe, dataset: Dataset, store: PixelStore, start: Start | None, log: Log) -> Recipe:
    """Without its segmenter, where there is none to carry over and no mask to train one on."""
    if not recipe.segmenter or (start and start.shares(recipe, recipe.segmenter)):
        return recipe
    if any(sample.path in store.masks for sample in dataset.parts["train"]):
        return recipe
    if recipe.cuts_out:
        raise SkinedgeError("this recipe's segmenter needs masks: NAME_segmentation.png for a picture NAME")
    log("There are no masks, so the model gets no segmenter, and draws no outlines.")
    return msgspec.structs.replace(recipe, segmenter=None)


def _validates_out_of_fold(description: Description, validation: list[Sample]) -> bool:
    """Where that is cheap, or the validation set alone could not fit a threshold."""
    lesions = len({sample.lesion for sample in validation if sample.malignant})
    few = bool(description.malignant) and lesions < calibration.least_malignant(description.sensitivity)
    return few or all(member.head_only for member in description.recipe.members)


def _job(
    request: Request,
    description: Description,
    training: list[Sample],
    validation: list[Sample],
    negatives: list[Sample],
    store: PixelStore,
) -> Job:
    def part(samples: list[Sample]) -> Part:
        return Part(samples, np.array([description.classes.index(s.label) for s in samples], np.int64), store)

    by_kind = {kind: [s.path for s in negatives if s.label == kind] for kind in ("clinical", "other")}
    count, seed = len(description.classes), description.recipe.seed
    return Job(count, part(training), part(validation), seed, Path(request.out), request.weights, by_kind)


def _finish(
    run: Run, description: Description, held_out: Part, predictions: Predictions, log: Log
) -> Finished:
    description.ranking, description.calibrations = calibration.ranking(predictions, description), []
    needed = calibration.least_malignant(description.sensitivity)
    for index, modality in enumerate(gate.accepted(run.record(description.recipe.gate))):
        own = predictions.where(predictions.modalities == index)
        initial = calibration.inherited(description, modality)
        description.calibrations.append(calibration.fit(own, description, modality, initial))
        if (lesions := calibration.malignant_lesions(own, description)) < needed:
            pictures = f"{modality} picture" if modality else "picture"
            log(
                f"The validation set is too small to fit a referral threshold: it has {lesions} malignant "
                f"lesions, and {needed} are needed. This model will refer every {pictures}."
            )
    run.save(description)
    return Finished(description, held_out, predictions)
