"""Which file of a folder is a picture, a mask or a table, and what the folders' names say."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from skinedge.errors import SkinedgeError
from skinedge.files import is_picture, walk

from . import tables
from .diagnoses import COARSE, KNOWN, code_of, is_malignant
from .identity import is_isic, picture_id
from .samples import Findings, Sample

PARTS = {
    "train": "train", "training": "train",
    "validation": "validation", "val": "validation", "valid": "validation", "dev": "validation",
    "test": "test", "testing": "test",
}  # fmt: skip
_MASK, _SUPERPIXELS = "_segmentation", "_superpixels"


def read_folder(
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
                    for one in (path, *_files_named(picture_id(partner), pictures)):
                        fields[one][f"pair {row.id}"] = row.id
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
            label = agreed(said[path])
            if not said[path]:
                findings.add("Left out, with no label", path)
            elif label is None:
                findings.add("Left out, with conflicting labels", f"{path} ({'/'.join(sorted(said[path]))})")
            else:
                sample = Sample(name, path, label, fields[path], "", _mask_of(path, paths, masks[name]))
                sample.dataset, sample.modality = (
                    str((labels or folder).resolve()),
                    fields[path].get("modality"),
                )
                yield sample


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


def agreed(labels: set[str]) -> str | None:
    """The one class that `labels` name. Melanoma and malignant agree, on melanoma."""
    fine = [label for label in labels if code_of(label) not in COARSE]
    if fine:
        labels = {label for label in labels if code_of(label) != COARSE[is_malignant(fine[0])]}
    return min(labels) if len(set(map(code_of, labels))) == 1 else None
