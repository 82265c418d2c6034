"""From folders to the samples that `train`, `calibrate` and `evaluate` use. A label is never guessed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skinedge.errors import SkinedgeError

from . import identity
from .diagnoses import COARSE, agreed, code_of, is_malignant
from .labels import labelled_samples, unlabelled_samples
from .samples import DataOptions, Findings, Sample
from .split import given_parts, split
from .text import words

__all__ = ["DataOptions", "Dataset", "Findings", "Sample", "for_evaluation", "for_training"]


@dataclass(frozen=True)
class Dataset:
    """`parts` has the keys train, validation and test. For an evaluation it has only test."""

    parts: dict[str, list[Sample]]
    classes: list[str]
    malignant: list[str]
    findings: Findings

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.parts.values() for sample in samples]

    def counts(self) -> dict[str, dict[str, int]]:
        """Pictures by part and class."""
        return {part: dict(sorted(Counter(s.label for s in own).items())) for part, own in self.parts.items()}

    def summary(self) -> str:
        """The numbers of pictures, lesions, groups, masks and modalities, in words."""
        samples = self.samples
        lesions, groups = len({s.lesion for s in samples}), len({s.group for s in samples})
        kinds = Counter(sample.modality or "of unknown modality" for sample in samples)
        return (
            f"{len(samples):,} pictures of {lesions:,} lesions, in {groups:,} groups that stay together: "
            f"{', '.join(f'{count:,} {kind}' for kind, count in kinds.most_common())}; "
            f"{sum(bool(sample.mask) for sample in samples):,} with a mask."
        )

    def table(self) -> list[list[str]]:
        """The counts as rows of text under a heading, with whether each class is malignant."""
        counts = self.counts().values()
        rows = [
            [label, "yes" if label in self.malignant else "no", *(f"{n.get(label, 0):,}" for n in counts)]
            for label in self.classes
        ]
        return [["class", "malignant", *self.parts], *rows]


def for_training(
    folders: Sequence[Path],
    options: DataOptions,
    *,
    seed: int = 0,
    fold: tuple[int, int] | None = None,
    binary: bool = False,
    known_classes: Collection[str] = (),
    known_malignant: Collection[str] = (),
    readable: Callable[[list[Sample], Findings], Container[Path]] | None = None,
) -> Dataset:
    """What `train` uses, or the error with which it refuses.

    `fold` is (which, of how many). `binary` makes the classes benign and malignant. The known classes are
    those of a model to start from. `readable` gets the samples before the split, and gives the paths to keep.
    """
    findings = Findings()
    samples = read_datasets(folders, options, findings, known_classes)
    if readable:
        kept = readable(samples, findings)
        samples = [sample for sample in samples if sample.path in kept]
    if "unusable" in {code_of(sample.label) for sample in samples}:
        raise SkinedgeError("no class may be named unusable, as the gate's answer is: see --negatives")
    _mark_malignant(samples, options.malignant, known_classes, known_malignant, findings)
    if binary:
        samples = [s if s.malignant is None else replace(s, label=COARSE[s.malignant]) for s in samples]
    dataset = _dataset(split(samples, options.split, seed, findings, fold, options.id_column), findings)
    if len(dataset.classes) < 2:
        raise _refusal(f"expected two classes or more, got {dataset.classes}", findings)
    if unknown := sorted({sample.label for sample in dataset.samples if sample.malignant is None}):
        raise _refusal(
            f"skinedge does not know whether these classes are malignant: {', '.join(unknown)}. List every "
            f"malignant class, as in --malignant {','.join([*dataset.malignant, 'NAME'])}, or give "
            '--malignant "" if there is none',
            findings,
        )
    return dataset


def for_evaluation(
    folders: Sequence[Path],
    options: DataOptions,
    *,
    known_classes: Collection[str] = (),
    known_malignant: Collection[str] = (),
) -> Dataset:
    """Every labelled picture, or the test part of `options.split`. The known classes are the model's.

    A class of which nobody has said whether it is malignant stays, with `Sample.malignant` None.
    """
    findings = Findings()
    samples = read_datasets(folders, options, findings, known_classes)
    _mark_malignant(samples, options.malignant, known_classes, known_malignant, findings)
    if options.split:
        samples, given = given_parts(samples, options.split, findings, options.id_column)
        samples = [sample for sample in samples if given.get(sample.group) == "test"]
        if not samples:
            raise _refusal(f"{options.split} puts none of these pictures in the test part", findings)
    return _dataset({"test": samples}, findings)


def read_datasets(
    folders: Sequence[Path], options: DataOptions, findings: Findings, classes: Collection[str] = ()
) -> list[Sample]:
    """Each labelled picture that can be read, once, in the order of its id. `classes` are a model's."""
    samples = labelled_samples(folders, options, [*classes, *(options.malignant or ())], findings)
    _merge_spellings(samples, findings)
    samples = _once_each(identity.identified(samples, findings), findings)
    if not samples:
        raise _refusal(
            f"no labelled pictures in {', '.join(map(str, folders))}: expected folders named after classes, "
            "or a table with columns such as image_id and label (see --labels, --id-column, --label-column)",
            findings,
        )
    return sorted(samples, key=lambda sample: (sample.id, sample.digest))


def read_unlabelled(folders: Sequence[Path], label: str, findings: Findings) -> list[Sample]:
    """Every picture in `folders`, as one class."""
    samples = []
    for folder in folders:
        found = identity.identified(unlabelled_samples(folder, label, findings), findings)
        if not found:
            raise SkinedgeError(f"no pictures in {folder}")
        identity.link(found)
        samples += found
    return samples


def _refusal(cause: str, findings: Findings) -> SkinedgeError:
    return SkinedgeError("\n".join([cause, *findings.lines()]))


def _dataset(parts: dict[str, list[Sample]], findings: Findings) -> Dataset:
    verdicts = {sample.label: sample.malignant for samples in parts.values() for sample in samples}
    return Dataset(parts, sorted(verdicts), sorted(filter(verdicts.get, verdicts)), findings)


def _merge_spellings(samples: list[Sample], findings: Findings) -> None:
    codes = {name: code_of(name) for name in sorted({sample.label for sample in samples})}
    spellings = Counter(codes.values())
    merged = {name: code for name, code in codes.items() if spellings[code] > 1}
    for name, code in merged.items():
        findings.add(f"Merged as {code}", name)
    for sample in samples:
        sample.label = merged.get(sample.label, sample.label)


def _once_each(samples: list[Sample], findings: Findings) -> list[Sample]:
    """Without pictures whose copies have another label, and with identical files counted once."""
    consistent = []
    for copies in identity.link(samples):
        labels = {sample.label for sample in copies}
        label = agreed(labels)
        if label is None:
            findings.add(
                "Left out, with conflicting labels", f"{copies[0].path} ({'/'.join(sorted(labels))})"
            )
        else:
            verdict = next(sample.malignant for sample in copies if sample.label == label)
            for sample in copies:
                sample.label, sample.malignant = label, verdict
            consistent += copies
    kept = []
    for first, *others in identity.identical(consistent):
        first.copies = others
        for other in others:
            findings.add("Counted once, as copies of other pictures", other.path)
            # Ids and parts stay with the file that has them, since each holds in its own data set.
            shared = other.fields.keys() - {"patient", "lesion", "split"}
            first.fields = {name: other.fields[name] for name in shared} | first.fields
            first.columns = other.columns | first.columns
            first.mask, first.modality = first.mask or other.mask, first.modality or other.modality
        kept.append(first)
    return kept


def _mark_malignant(
    samples: list[Sample],
    named: Sequence[str] | None,
    known_classes: Collection[str],
    known_malignant: Collection[str],
    findings: Findings,
) -> None:
    """By class: the user's list decides, or else the model, or else the name, or else the tables."""
    stated = defaultdict(set)
    for sample in samples:
        stated[sample.label].add(sample.malignant)
    model = {code_of(label): label in known_malignant for label in known_classes}
    verdicts: dict[str, bool | None] = {}
    for label, said in stated.items():
        code, said = code_of(label), said - {None}
        by_table = said.pop() if len(said) == 1 else None
        verdicts[label] = model.get(code, by_table if (by_name := is_malignant(label)) is None else by_name)
    if named is not None:
        # By their words, since a name in a list cannot hold a comma.
        spelled = {words(code): code for code in (*map(code_of, verdicts), *model)}
        codes = {
            code if code in spelled.values() else spelled.get(words(code), code)
            for code in map(code_of, named)
        }
        if unknown := codes - set(map(code_of, verdicts)) - model.keys():
            raise SkinedgeError(
                f"--malignant names {', '.join(sorted(unknown))}: "
                f"the classes are {', '.join(sorted(verdicts))}"
            )
        for label in sorted(verdicts):
            if verdicts[label] and code_of(label) not in codes:
                findings.add("WARNING: --malignant leaves out cancers, which will count as benign", label)
            verdicts[label] = code_of(label) in codes
    for sample in samples:
        sample.malignant = verdicts[sample.label]
