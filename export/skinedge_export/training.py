"""`skinedge train`: from folders of pictures to a finished run."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skinedge.errors import SkinedgeError
from skinedge.report import table

from . import tuning
from .data import seen
from .data.dataset import Findings, Sample, read_datasets, read_unlabelled
from .data.diagnoses import KNOWN, code_of, is_malignant
from .data.split import split
from .data.store import Part, PixelStore
from .members import module_of
from .members.backbones import check_available
from .members.job import Job
from .recipe import Cnn, Recipe
from .run import FORMAT, KIND, Data, Description, Run
from .start import Start
from .storage import write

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


def train(request: Request, say: Say) -> None:
    """Train what the run lacks, going on from checkpoints. When nothing is lacking, fit the tuning."""
    run, recipe = Run(request.out), request.recipe
    names = [settings.name for settings in recipe.graphs]
    if unknown := set(request.members) - set(names):
        raise SkinedgeError(
            f"the recipe has no member {', '.join(sorted(unknown))}: it has {', '.join(names)}"
        )
    # A first run that was killed may have left half a run.json.
    begun = run.folder.exists() and any(not name.startswith(".run.json.") for name in os.listdir(run.folder))
    earlier = run.read() if begun else None

    findings = Findings()
    samples = read_datasets(request.data, request.labels, findings)
    negatives = read_unlabelled(request.negatives, "other", findings)
    negatives += read_unlabelled(request.clinical, "clinical", findings)
    scratch = next(
        folder for folder in (run.folder.resolve(), *run.folder.resolve().parents) if folder.exists()
    )
    store = PixelStore([sample.path for sample in samples + negatives], scratch, findings)
    parts = split(
        [sample for sample in samples if sample.path in store], request.split, recipe.seed, findings
    )
    # A tenth of the negatives stays unseen, so that the gate can be measured on them.
    taught = split([sample for sample in negatives if sample.path in store], None, recipe.seed, Findings())
    negatives = taught["train"] + taught["validation"]
    for line in findings.lines():
        say(line)
    description = _describe(request, parts, negatives, say)
    start = Start(request.start, description, parts["validation"]) if request.start else None
    description.start = start.description if start else None
    stale = _continue(run, earlier, description, request) if earlier else []

    chosen = [settings for settings in recipe.graphs if settings.name in (request.members or names)]
    for settings in chosen:
        begun = bool(set(run.files(settings)) - set(stale) or (start and start.has(settings)))
        if isinstance(settings, Cnn) and not begun:
            check_available(settings.backbone, request.weights, settings.pretrained)
    for path in stale:  # Hours of training are set aside, not deleted.
        path.replace(path.with_suffix(".replaced"))
    run.save(description)
    run.save_split(parts)
    write(run.folder / "findings.txt", "".join(f"{line}\n" for line in findings.lines(most=None)))
    inherited = start.seen if start else ()
    write(run.seen, seen.listing(parts["train"] + parts["validation"] + negatives, inherited))

    training, validation = (
        Part(
            parts[part], np.array([description.classes.index(s.label) for s in parts[part]], np.int64), store
        )
        for part in ("train", "validation")
    )
    by_kind = {kind: [s.path for s in negatives if s.label == kind] for kind in ("clinical", "other")}
    for settings in chosen:
        if run.member(settings).exists():
            say(f"{settings.name} is trained already.")
            continue
        checkpoint = run.checkpoint(settings)
        job = Job(
            len(description.classes), training, validation, recipe.seed, checkpoint, request.weights, by_kind,
            start.record(settings) if start else None,
        )  # fmt: skip
        module_of(settings).train(settings, job).save(run.member(settings))
        checkpoint.unlink(missing_ok=True)
    _finish(run, validation, say)


def _describe(
    request: Request, parts: dict[str, list[Sample]], negatives: list[Sample], say: Say
) -> Description:
    classes = sorted({sample.label for sample in parts["train"]})
    if len(classes) < 2:
        raise SkinedgeError(f"expected two classes or more, got {classes}")
    malignant = [label for label in classes if is_malignant(label)]
    if request.malignant is not None:
        codes = set(map(code_of, request.malignant))
        if unknown := codes - set(map(code_of, classes)):
            raise SkinedgeError(
                f"--malignant names {', '.join(sorted(unknown))}: the classes are {', '.join(classes)}"
            )
        malignant = [label for label in classes if code_of(label) in codes]
    counts = {part: dict(sorted(Counter(s.label for s in chosen).items())) for part, chosen in parts.items()}
    rows = [
        [label, "yes" if label in malignant else "no", *(f"{counts[part].get(label, 0):,}" for part in parts)]
        for label in classes
    ]
    for line in table([["class", "malignant", *parts], *rows], left=2).split("\n"):
        say(line)
    if request.malignant is None and (unknown := {label for label in classes if code_of(label) not in KNOWN}):
        say(f"Unknown classes: {', '.join(sorted(unknown))}. Name all malignant classes with --malignant.")
    sources = [folder.resolve().name for folder in request.data]
    data = Data(seen.fingerprint(parts), sources, counts, request.licence or "that of the training data")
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


def _finish(run: Run, validation: Part, say: Say) -> None:
    description = run.read()
    if lacking := [
        settings.name for settings in description.recipe.graphs if not run.member(settings).exists()
    ]:
        say(f"Still to train: {', '.join(lacking)}.")
        return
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
    say(f"Done. Next: skinedge export {run.folder} --out DIR")
