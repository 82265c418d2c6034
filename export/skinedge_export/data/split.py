"""Train, validation and test parts in which no lesion or patient appears twice."""

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from skinedge.errors import SkinedgeError

from .columns import PARTS, heading
from .identity import stated_keys
from .labels import read_table
from .lookup import Lookup
from .samples import Findings, Sample
from .tables import interpret

HELD_OUT = 0.1  # The share of each class for validation, and again for the test.


def split(
    samples: list[Sample],
    table: Path | None,
    seed: int,
    findings: Findings,
    fold: tuple[int, int] | None = None,
    id_column: str | None = None,
) -> dict[str, list[Sample]]:
    """Follow `table`, or else the data's own split. What neither gives is drawn by group, stratified.

    With `fold`, (which, of how many), that fold is the test. A given test part then stays out of all folds.
    """
    samples, given = given_parts(samples, table, findings, id_column)
    groups: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    if fold:
        groups = {name: group for name, group in groups.items() if given.get(name) != "test"}
        given = _fold(groups, *fold, seed)
    free = {name: group for name, group in groups.items() if name not in given}
    part_of = given | _draw(free, ["validation", "test"], seed)
    if given and "validation" not in given.values():
        training = {name: groups[name] for name, part in given.items() if part == "train"}
        part_of |= _draw(training, ["validation"], seed)

    parts: dict[str, list[Sample]] = {"train": [], "validation": [], "test": []}
    for sample in samples:
        if sample.group in part_of:
            parts[part_of[sample.group]].append(sample)
    present = {part: {sample.label for sample in chosen} for part, chosen in parts.items()}
    if untrained := (present["validation"] | present["test"]) - present["train"]:
        raise SkinedgeError(f"the split has no training picture of {', '.join(sorted(untrained))}")
    for label in sorted(present["train"] - present["validation"]):
        findings.add("Classes too small to split, trained but not validated", label)
    return parts


def _fold(groups: dict[str, list[Sample]], which: int, count: int, seed: int) -> dict[str, str]:
    names, labels = zip(*((name, s.label) for name, group in groups.items() for s in group), strict=True)
    for label, lesions in Counter(label for _, label in set(zip(names, labels, strict=True))).items():
        if lesions < count:
            raise SkinedgeError(f"{label} has {lesions} lesions or patients, too few for {count} folds")
    numbers = folds([sample for group in groups.values() for sample in group], count, seed)
    return {name: "test" if number == which else "train" for name, number in zip(names, numbers, strict=True)}


def folds(samples: Sequence[Sample], count: int, seed: int) -> list[int]:
    """Each sample's fold, from 0 to `count` - 1: stratified by class, with every group in one fold."""
    from sklearn.model_selection import StratifiedGroupKFold  # Slow to import.

    labels, groups = [sample.label for sample in samples], [sample.group for sample in samples]
    if min(len(set(groups)), max(Counter(labels).values(), default=0)) < count:
        raise SkinedgeError(f"{len(set(groups))} lesions or patients are too few for {count} folds")
    with warnings.catch_warnings(action="ignore"):  # A rare class may be missing from some folds.
        drawn = StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(groups, labels, groups)
        fold_of = {index: number for number, (_, held_out) in enumerate(drawn) for index in held_out}
    return [fold_of[index] for index in range(len(samples))]


def given_parts(
    samples: list[Sample], table: Path | None, findings: Findings, id_column: str | None = None
) -> tuple[list[Sample], dict[str, str]]:
    """The samples to use, and the part of each group that `table` gives, or else the data itself.

    A file, lesion or patient in two parts is an error. Copies in two parts are not, since published splits
    have them: `table` loses the held-out ones, and in the data's own split their group is drawn again.
    """
    files = [(sample.group, file) for sample in samples for file in (sample, *sample.copies)]
    listed = _listed([file for _, file in files], table, id_column) if table else {}
    stated: dict[tuple[str, Hashable], dict[str, str]] = defaultdict(dict)
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for group, file in files:
        for part in listed.get(file.path, ()) if table else filter(None, [file.fields.get("split")]):
            if part == "unassigned":
                continue
            if part not in PARTS:
                raise SkinedgeError(
                    f"the split puts {file.id} in {part!r}: expected train, validation or test"
                )
            groups[group][PARTS[part]] = file.path.name
            for key in stated_keys(file):
                stated[group, key][PARTS[part]] = file.path.name
    leaks = {key[0]: parts for key, parts in stated.items() if len(parts) > 1}
    if leaks:
        examples = (
            ", ".join(f"{name} in {part}" for part, name in parts.items()) for parts in leaks.values()
        )
        raise SkinedgeError(
            f"the split leaks: {len(leaks):,} lesions, patients or files are in more than one "
            f"part ({'; '.join(list(examples)[:5])}). Give a split that keeps them together, with --split"
        )
    if table:
        given = {group: min(parts, key=list(PARTS.values()).index) for group, parts in groups.items()}
        kept = []
        for sample in samples:
            if sample.group not in given:
                findings.add(f"Left out, not in {table.name}", sample.path)
            elif all(PARTS.get(part) == given[sample.group] for part in listed.get(sample.path, ())):
                kept.append(sample)
            else:
                cause = f"as the picture or its lesion has a copy in the {given[sample.group]} part"
                findings.add(f"Left out, {cause}", sample.path)
        return kept, given
    for parts in groups.values():
        if len(parts) > 1:
            findings.add("Split again, as copies lay in different parts", " and ".join(parts.values()))
    given = {group: next(iter(parts)) for group, parts in groups.items() if len(parts) == 1}
    # A folder named Training_Input that holds everything is no split.
    whole = len(set(given.values())) == 1 and len(given) == len({group for group, _ in files})
    return samples, {} if whole else given


def _listed(files: list[Sample], table: Path, id_column: str | None) -> dict[Path, set[str]]:
    lookup = Lookup({file.path: (file.id, file.path.absolute().parent.parts) for file in files})
    column = id_column and heading(id_column)
    listed, rows = defaultdict(set), 0
    for sheet in read_table([table], lookup, [column] if column else []):
        found = interpret(sheet, table, lookup, column, "")
        by_lesion = defaultdict(list)
        for file in files if found.by_lesion else ():
            by_lesion[file.fields.get("lesion")].append(file.path)
        for row in found.rows:
            if "split" in row.fields:
                rows += 1
                for path in by_lesion[row.name] if found.by_lesion else lookup.find(row.name):
                    listed[path].add(row.fields["split"])
    if not rows:
        raise SkinedgeError(f"{table} gives no split: expected the columns image_id and split")
    if not listed:
        raise SkinedgeError(f"{table} names none of these pictures")
    return listed


def _draw(groups: dict[str, list[Sample]], held_out: list[str], seed: int) -> dict[str, str]:
    """Fill the held-out parts class by class, rarest first. Every class keeps a group to train on."""
    sizes = Counter(sample.label for group in groups.values() for sample in group)
    names = sorted(groups)
    random.Random(seed).shuffle(names)
    labels = {name: Counter(sample.label for sample in groups[name]) for name in names}
    part_of: dict[str, str] = {}
    filled: dict[str, Counter[str]] = defaultdict(Counter)
    kept = {next(name for name in names if label in labels[name]) for label in sizes}
    for label in sorted(sizes, key=lambda label: (sizes[label], label)):
        for name in names:
            if name in part_of or label not in labels[name]:
                continue
            part = min(held_out, key=lambda part: filled[part][label])
            if name in kept or filled[part][label] >= HELD_OUT * sizes[label]:
                part = "train"
            part_of[name] = part
            filled[part] += labels[name]
    return part_of
