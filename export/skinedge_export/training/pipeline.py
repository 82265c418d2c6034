"""`skinedge train`: from folders of pictures to a finished run."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from skinedge.errors import SkinedgeError
from skinedge.text import table

from .. import backbones
from ..data import seen
from ..data.dataset import DataOptions, Findings, Sample, read_datasets, read_unlabelled
from ..data.diagnoses import COARSE, KNOWN, code_of, is_malignant
from ..data.split import split
from ..data.store import Changed, Part, PixelStore
from ..features.filters import filtered
from ..models import graph_of, module_of
from ..models.batching import traced
from ..models.job import Job
from ..recipe import Recipe, Trained
from ..run import FORMAT, KIND, Data, Description, Run
from ..storage import write
from . import calibration as tuning
from .start import Start

Say = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    """The options of `skinedge train`."""

    data: Sequence[Path]
    out: Path
    recipe: Recipe
    labels: Path | None = None
    split: Path | None = None
    malignant: Sequence[str] | None = None
    negatives: Sequence[Path] = ()
    clinical: Sequence[Path] = ()
    members: Sequence[str] = ()
    weights: Path | None = None
    licence: str | None = None
    start: Path | None = None
    fold: tuple[int, int] | None = None


def train(request: Request, say: Say) -> bool:
    """Train what the run lacks, going on from checkpoints. If nothing is lacking, tune it and return True."""
    run, recipe = Run(request.out), request.recipe
    names = [settings.name for settings in recipe.graphs]
    if unknown := set(request.members) - set(names):
        raise SkinedgeError(
            f"the recipe has no member {', '.join(sorted(unknown))}: it has {', '.join(names)}"
        )
    # A first run that was killed may have left half a run.json.
    begun = run.folder.exists() and any(not name.startswith(".run.json.") for name in os.listdir(run.folder))
    if begun and not run.path.exists():
        raise SkinedgeError(f"{run.folder} is not empty, and is not a skinedge run: choose another --out")
    earlier = run.read() if begun else None

    findings = Findings()
    samples = read_datasets(request.data, DataOptions(request.labels), findings)
    negatives = read_unlabelled(request.negatives, "other", findings)
    negatives += read_unlabelled(request.clinical, "clinical", findings)
    scratch = next(
        folder for folder in (run.folder.resolve(), *run.folder.resolve().parents) if folder.exists()
    )
    store = PixelStore(samples + negatives, scratch, findings)
    samples = [sample for sample in samples if sample.path in store]
    if recipe.binary:
        samples = _as_binary(samples, request.malignant, say)
        request = replace(request, malignant=None)
    parts = split(samples, request.split, recipe.seed, findings, request.fold)
    # A tenth of the negatives stays unseen, so that the gate can be measured on them.
    taught = split([sample for sample in negatives if sample.path in store], None, recipe.seed, Findings())
    negatives = taught["train"] + taught["validation"]
    for line in findings.lines():
        say(line)
    if recipe.segmenter and not any(sample.path in store.masks for sample in parts["train"]):
        if recipe.cuts_out:
            raise SkinedgeError(
                "this recipe's segmenter needs masks: NAME_segmentation.png for a picture NAME"
            )
        say("There are no masks, so the model gets no segmenter, and draws no outlines.")
        request = replace(request, recipe=msgspec.structs.replace(recipe, segmenter=None))
    description = _describe(request, parts, negatives, say)
    start = Start(request.start, description, parts) if request.start else None
    description.start = start.description if start else None
    stale = _continue(run, earlier, description, request) if earlier else []

    chosen = [settings for settings in request.recipe.graphs if settings.name in (request.members or names)]
    for settings in chosen:
        if not (set(run.files(settings)) - set(stale) or (start and start.has(settings))):
            for name in settings.backbones:
                backbones.check(name, settings.sizes, request.weights, settings.pretrained)
    for path in stale:  # Hours of training are set aside, not deleted.
        path.replace(path.with_suffix(".replaced"))
    run.save(description)
    run.save_split(parts)
    write(run.folder / "findings.txt", "".join(f"{line}\n" for line in findings.lines(most=None)))
    inherited = start.seen if start else seen.Seen()
    write(run.seen, inherited.plus(parts["train"] + negatives, parts["validation"]).text())

    training, validation = (
        Part(
            parts[part], np.array([description.classes.index(s.label) for s in parts[part]], np.int64), store
        )
        for part in ("train", "validation")
    )
    by_kind = {kind: [s.path for s in negatives if s.label == kind] for kind in ("clinical", "other")}
    job = Job(
        len(description.classes), training, validation, recipe.seed, run.folder, request.weights, by_kind
    )
    _train_each(chosen, run, job, start, say)
    return _finish(run, validation, say)


def _train_each(chosen: Sequence[Trained], run: Run, job: Job, start: Start | None, say: Say) -> None:
    segmenter = run.read().recipe.segmenter

    @functools.cache
    def pictures(filters: tuple[str, ...], segmented: bool) -> PixelStore:
        """As a graph with these settings gets them."""
        if filters:
            change = traced(lambda batch: filtered(batch, filters))
            return Changed(pictures((), segmented), lambda pixels: change(pixels[None])[0].numpy())
        if not (segmented and segmenter):
            return job.train.store
        if not run.member(segmenter).exists():
            raise SkinedgeError("a segmented member needs the segmenter first: add --member segmenter")
        outline = traced(graph_of(segmenter, run.record(segmenter), int8=False))
        return Changed(job.train.store, lambda pixels: outline(pixels[None])["cut_out"][0].numpy())

    for settings in chosen:
        if run.member(settings).exists():
            say(f"{settings.name} is trained already.")
            continue
        store = pictures(settings.filters, settings.segmented)
        own = replace(
            job,
            train=replace(job.train, store=store),
            validation=replace(job.validation, store=store),
            checkpoint=run.checkpoint(settings),
            start=start.record(settings) if start else None,
        )
        module_of(settings).train(settings, own).save(run.member(settings))
        own.checkpoint.unlink(missing_ok=True)


def _malignant(classes: Collection[str], named: Sequence[str] | None, say: Say) -> list[str]:
    if named is None:
        return [label for label in classes if is_malignant(label)]
    codes = set(map(code_of, named))
    if unknown := codes - set(map(code_of, classes)):
        raise SkinedgeError(
            f"--malignant names {', '.join(sorted(unknown))}: the classes are {', '.join(classes)}"
        )
    if cancers := [label for label in classes if is_malignant(label) and code_of(label) not in codes]:
        say(f"WARNING: --malignant leaves out {', '.join(cancers)}, which this model will count as benign.")
    return [label for label in classes if code_of(label) in codes]


def _as_binary(samples: list[Sample], named: Sequence[str] | None, say: Say) -> list[Sample]:
    classes = sorted({sample.label for sample in samples})
    if named is None and (unknown := [label for label in classes if code_of(label) not in KNOWN]):
        raise SkinedgeError(
            f"this recipe learns benign against malignant, and does not know {', '.join(unknown)}: "
            "name all malignant classes with --malignant"
        )
    malignant = _malignant(classes, named, say)
    return [replace(sample, label=COARSE[sample.label in malignant]) for sample in samples]


def _describe(
    request: Request, parts: dict[str, list[Sample]], negatives: list[Sample], say: Say
) -> Description:
    classes = sorted({sample.label for sample in parts["train"]})
    if len(classes) < 2:
        raise SkinedgeError(f"expected two classes or more, got {classes}")
    if "unusable" in map(code_of, classes):
        raise SkinedgeError("no class may be named unusable, as the gate's answer is: see --negatives")
    malignant = _malignant(classes, request.malignant, say)
    counts = {part: dict(sorted(Counter(s.label for s in chosen).items())) for part, chosen in parts.items()}
    rows = [
        [label, "yes" if label in malignant else "no", *(f"{counts[part].get(label, 0):,}" for part in parts)]
        for label in classes
    ]
    for line in table([["class", "malignant", *parts], *rows], left=2).split("\n"):
        say(line)
    if request.malignant is None and (unknown := [label for label in classes if code_of(label) not in KNOWN]):
        say(
            f"Unknown classes: {', '.join(unknown)}. They count as benign, unless you list every malignant "
            f"class: --malignant {','.join([*malignant, 'NAME'])}"
        )
    sources, licence = [folder.resolve().name for folder in request.data], "that of the training data"
    if request.start:
        inherited = Run(request.start).read().data
        sources = list(dict.fromkeys(inherited.sources + sources))
        licence = licence if inherited.licence == licence else f"{inherited.licence}, and {licence}"
    data = Data(seen.fingerprint(parts), sources, counts, request.licence or licence)
    return Description(
        KIND, FORMAT, request.recipe, classes, malignant, data, seen.fingerprint({"": negatives})
    )


def _continue(run: Run, earlier: Description, now: Description, request: Request) -> list[Path]:
    """Refuse to mix two trainings. Returns the files of those named with --member whose settings changed."""
    if (earlier.data.fingerprint, earlier.recipe.seed) != (now.data.fingerprint, now.recipe.seed):
        raise SkinedgeError(
            f"{run.folder} was begun with other pictures, labels, split or seed: choose another --out"
        )
    if earlier.start != now.start:
        raise SkinedgeError(f"{run.folder} was begun with another --start-from: choose another --out")
    before, after = ({settings.name: settings for settings in d.recipe.graphs} for d in (earlier, now))
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    changed |= {"gate"} if earlier.negatives != now.negatives else set()
    changed |= {name for name in after if after[name].segmented and "segmenter" in changed}
    stale = [path for name in changed & before.keys() for path in run.files(before[name])]
    if refused := {path.stem for path in stale} - set(request.members):
        raise SkinedgeError(
            f"{run.folder} was begun with another recipe, epochs or negatives for "
            f"{', '.join(sorted(refused))}: choose another --out, or train one anew with --member NAME"
        )
    # Saying nothing now keeps what was said before.
    if request.malignant is None:
        now.malignant = earlier.malignant
    if request.licence is None:
        now.data.licence = earlier.data.licence
    now.tuning = None if changed or now.malignant != earlier.malignant else earlier.tuning
    return stale


def _finish(run: Run, validation: Part, say: Say) -> bool:
    description = run.read()
    if lacking := [
        settings.name for settings in description.recipe.graphs if not run.member(settings).exists()
    ]:
        say(f"Still to train: {', '.join(lacking)}.")
        return False
    logits = {
        settings.name: run.record(settings).arrays["validation"] for settings in description.recipe.members
    }
    groups = np.array([sample.group for sample in validation.samples])
    malignant = np.isin(description.classes, description.malignant)
    description.tuning = tuning.tune(logits, validation.labels, groups, malignant)
    run.save(description)
    lesions = len(set(groups[malignant[validation.labels]]))
    if lesions < tuning.LEAST_MALIGNANT:
        say(
            f"The validation set is too small to fit a referral threshold: it has {lesions} malignant "
            f"lesions, and {tuning.LEAST_MALIGNANT} are needed. This model will refer every picture."
        )
    return True
