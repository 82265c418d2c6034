"""Labelled pictures from folders: which file shows what, and which files show the same lesion."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from skinedge.errors import SkinedgeError
from skinedge.files import is_picture, walk

from . import tables
from .diagnoses import COARSE, KNOWN, code_of, is_malignant
from .tables import is_isic, picture_id

PARTS = {
    "train": "train", "training": "train",
    "validation": "validation", "val": "validation", "valid": "validation", "dev": "validation",
    "test": "test", "testing": "test",
}  # fmt: skip
_MASK, _SUPERPIXELS = "_segmentation", "_superpixels"


@dataclass
class Sample:
    """One picture. `fields` holds what the tables say of it, under the names in `tables`."""

    id: str
    path: Path
    label: str
    fields: dict[str, str]
    digest: str
    mask: Path | None = None
    source: int = 0
    """Which of the given folders it came from."""
    group: str = ""
    """Shared by all pictures of one lesion or patient."""
    copies: list["Sample"] = field(default_factory=list)
    """The same picture under other names or in other folders."""


class Findings:
    """What was left out or is worth knowing, by kind, with the names of those concerned."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, name: object) -> None:
        self._names[kind].append(str(name))

    def lines(self, most: int | None = 5) -> Iterator[str]:
        for kind, names in self._names.items():
            more = f" and {len(names) - most:,} more" if most and len(names) > most else ""
            yield f"{kind} ({len(names):,}): {', '.join(names[:most])}{more}"


def read_datasets(folders: Sequence[Path], labels: Path | None, findings: Findings) -> list[Sample]:
    """Each picture once, in the order of its id. Without `labels`, a folder's own tables are read."""
    samples: list[Sample] = []
    missing: dict[str, None] = {}
    for source, folder in enumerate(folders):
        for sample in _read_folder(folder, labels, missing, findings):
            sample.source = source
            samples.append(sample)
    found = {sample.id for sample in samples}
    for name in missing:
        if name not in found:
            findings.add("Left out, in a table but with no picture", name)
    _assign_groups(samples)
    samples = sorted(_once_each(samples, findings), key=lambda sample: (sample.id, sample.digest))
    if not samples:
        raise SkinedgeError(
            "\n".join([
                f"no labelled pictures in {', '.join(map(str, folders))}: expected folders named after "
                "classes, or a table with columns such as image_id and label (see --labels)",
                *findings.lines(),
            ])
        )  # fmt: skip
    names = sorted({sample.label for sample in samples})
    spellings = Counter(map(code_of, names))
    for name in names:
        if spellings[code_of(name)] > 1:
            findings.add(f"Merged as {code_of(name)}", name)
    for sample in samples:
        if spellings[code_of(sample.label)] > 1:
            sample.label = code_of(sample.label)
    return samples


def read_unlabelled(folders: Sequence[Path], label: str, findings: Findings) -> list[Sample]:
    """Every picture in `folders`, as one class."""
    samples = []
    for folder in folders:
        found = list(_read_folder(folder, None, {}, findings, label))
        if not found:
            raise SkinedgeError(f"no pictures in {folder}")
        _assign_groups(found)
        samples += found
    return samples


def _read_folder(
    folder: Path, labels: Path | None, missing: dict[str, None], findings: Findings, only: str | None = None
) -> Iterator[Sample]:
    if not folder.is_dir():
        raise SkinedgeError(f"{folder} is not a folder")
    pictures: dict[str, list[Path]] = defaultdict(list)
    masks: dict[str, list[Path]] = defaultdict(list)
    found_tables = []
    for file in walk(str(folder)):
        name = picture_id(os.path.basename(file))
        if name.endswith(tables.SUFFIXES) or name == "ham10000_metadata":  # Dataverse drops its extension.
            if not name.startswith(("hmnist", "~$")):  # Kaggle's pixel dumps, and Excel's lock files.
                found_tables.append(Path(file))
        elif name.endswith(_MASK):
            masks[name.removesuffix(_MASK)].append(Path(file))
        elif not name.endswith(_SUPERPIXELS) and is_picture(file):
            pictures[name].append(Path(file))

    said: dict[Path, set[str]] = defaultdict(set)
    fields: dict[Path, dict[str, str]] = defaultdict(dict)
    labelled_by_table = False
    for table in [*found_tables, labels] if labels else found_tables:
        rows = tables.read_table(table, pictures) or []
        if table is not labels and any(row.predicted for row in rows):
            findings.add("Passed over, as a model's answers and no labels", table)
            continue
        if table is labels and not any(row.labels for row in rows):
            raise SkinedgeError(
                f"{labels} has no labels: expected a column of picture names such as image_id, "
                "and one of classes such as label or dx"
            )
        for row in rows:
            row_labels = row.labels if labels is None or table is labels else ()
            labelled_by_table |= bool(row_labels)
            paths = _files_named(row.id, pictures)
            if row_labels and not paths:
                missing[row.id] = None
            for path in paths:
                said[path].update(row_labels)
                if partner := row.fields.get("same_as"):  # A picture may be in several pairs.
                    fields[path][f"same_as {picture_id(partner)}"] = picture_id(partner)
                else:
                    fields[path].update(row.fields)

    for name, paths in pictures.items():
        for path in paths:
            folders = path.relative_to(folder).parts[:-1]
            if part := next((PARTS[f.casefold()] for f in folders if f.casefold() in PARTS), None):
                fields[path].setdefault("split", part)
            if only:
                said[path] = {only}
            elif above := [f for f in folders if f.casefold() not in PARTS][:1]:
                comparable = labels is None and {*map(code_of, [*above, *said[path]])} <= KNOWN.keys()
                if not labelled_by_table or (said[path] and comparable):
                    said[path].update(above)
            label = _agreed(said[path])
            if not said[path]:
                findings.add("Left out, with no label", path)
            elif label is None:
                findings.add("Left out, with conflicting labels", f"{path} ({'/'.join(sorted(said[path]))})")
            elif digest := _digest(path, findings):
                yield Sample(name, path, label, fields[path], digest, _mask_of(path, paths, masks[name]))


def _files_named(name: str, pictures: dict[str, list[Path]]) -> list[Path]:
    """A table may give folders with the name, which tell files of one name apart."""
    if name.isdigit() and name not in pictures:  # A spreadsheet drops leading zeros.
        padded = {name.zfill(width) for width in range(16)} & pictures.keys()
        name = padded.pop() if len(padded) == 1 else name
    paths = pictures.get(name.rpartition("/")[2], [])
    if len(paths) > 1 and "/" in name:
        return [path for path in paths if f"/{picture_id(path.as_posix())}".endswith(f"/{name}")]
    return paths


def _mask_of(picture: Path, namesakes: list[Path], masks: list[Path]) -> Path | None:
    """Where pictures share a name, a mask belongs to the one whose folders are most like its own."""

    def likeness(one: Path, mask: Path) -> int:
        return len(set(one.parent.parts) & set(mask.parent.parts))

    mask = max(masks, key=lambda mask: likeness(picture, mask), default=None)
    if mask is None or is_isic(picture_id(picture.name)):
        return mask
    rivals = (other for other in namesakes if other != picture)
    return mask if all(likeness(other, mask) < likeness(picture, mask) for other in rivals) else None


def _digest(path: Path, findings: Findings) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        findings.add("Left out, unreadable", f"{path} ({error.strerror})")
        return None


def _agreed(labels: set[str]) -> str | None:
    """The one class that `labels` name. Melanoma and malignant agree, on melanoma."""
    fine = [label for label in labels if code_of(label) not in COARSE]
    if fine:
        labels = {label for label in labels if code_of(label) != COARSE[is_malignant(fine[0])]}
    return min(labels) if len(set(map(code_of, labels))) == 1 else None


def _identity(sample: Sample) -> list[str]:
    return [sample.digest, *[sample.id] * is_isic(sample.id)]


def _assign_groups(samples: list[Sample]) -> None:
    linked = DisjointSet()
    for sample in samples:
        fields, source = sample.fields, sample.source
        partners = [value for name, value in fields.items() if name.startswith("same_as")]
        keys = _identity(sample) + [f"{source} picture {name}" for name in partners]
        if "patient" in fields:
            keys.append(f"{source} patient {fields['patient']}")
        elif "lesion" in fields:
            keys.append(f"{source} lesion {fields['lesion']}")
        for key in keys:
            linked.add(key)
            linked.merge(sample.digest, key)
    for sample in samples:
        if (key := f"{sample.source} picture {sample.id}") in linked:
            linked.merge(sample.digest, key)
    names: dict[str, str] = {}
    for sample in sorted(samples, key=lambda sample: sample.digest):
        sample.group = names.setdefault(linked[sample.digest], sample.digest[:12])


def _once_each(samples: list[Sample], findings: Findings) -> Iterator[Sample]:
    same: dict[str, list[Sample]] = {}
    for sample in samples:
        copies = next((same[key] for key in _identity(sample) if key in same), [])
        copies.append(sample)
        same.update(dict.fromkeys(_identity(sample), copies))
    for first, *others in {id(copies): copies for copies in same.values()}.values():
        labels = {sample.label for sample in (first, *others)}
        label = _agreed(labels)
        if label is None:
            findings.add("Left out, with conflicting labels", f"{first.path} ({'/'.join(sorted(labels))})")
            continue
        first.label, first.copies = label, others
        for other in others:
            findings.add("Counted once, as copies of other pictures", other.path)
            first.fields = other.fields | first.fields
            first.mask = first.mask or other.mask
        yield first
