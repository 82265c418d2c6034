"""Tables about pictures, as datasets publish them and as spreadsheets save them."""

import csv
import io
import re
import zipfile
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

import charset_normalizer

from skinedge.errors import SkinedgeError
from skinedge.files import PICTURE_SUFFIXES

from .diagnoses import COARSE, KNOWN, code_of, words

SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx")

# Headings, as `words` spells them. Where a table has several, the first here counts.
_ID = (
    "image id", "isic id", "img id", "image name", "image", "filename", "file name", "file", "picture",
    "photo", "image path", "path", "image a", "id", "name",
)  # fmt: skip
_LABEL = ("dx", "diagnosis", "diagnostic", "label", "class", "category", "diagnosis 3", "diagnosis 2")
_COARSE_LABEL = ("benign malignant", "diagnosis 1", "malignant", "target")
_FIELDS = {
    "lesion": ("lesion id", "lesion"),
    "patient": ("patient id", "patient"),
    "same_as": ("image b",),
    "split": ("split", "subset", "partition"),
    "modality": ("image type",),
    "sex": ("sex", "gender"),
    "age": ("age", "age approx", "age approximate"),
    "site": ("localization", "anatom site general", "anatom site general challenge", "site", "region"),
    "skin_type": ("fitzpatrick skin type", "fitzpatrick", "fitspatrick", "skin type"),
    "confirmed_by": ("dx type", "diagnosis confirm type", "biopsed"),
}
_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "unknown", "unk", "-", "?"}
_YES, _NO = {"1", "true", "yes", "x"}, {"0", "false", "no", ""}


@dataclass(frozen=True)
class Row:
    """`id` is as `picture_id` gives it. `labels` has several codes only where the row contradicts itself."""

    id: str
    labels: tuple[str, ...]
    fields: dict[str, str] = field(default_factory=dict)
    predicted: bool = False
    """Whether the label is a model's, from `skinedge classify`."""


def picture_id(name: str) -> str:
    """A picture's name without what people add or leave out: extension, case and ISIC's suffix."""
    name = name.strip().casefold().replace("\\", "/").removeprefix("./")
    if name.endswith(PICTURE_SUFFIXES):
        name = name.rpartition(".")[0]
    return name.removesuffix("_downsampled")


def is_isic(picture: str) -> bool:
    """ISIC ids name the same picture in every dataset."""
    return re.fullmatch(r"isic_\d{7}", picture) is not None


def read_table(path: Path, pictures: Container[str] = ()) -> list[Row] | None:
    """All sheets' rows, or None if no column names pictures. `pictures` helps where no heading does."""
    sheets = (_read_sheet([row for row in sheet if any(row)], pictures) for sheet in _sheets(path))
    return [row for rows in sheets for row in rows or []] or None


def _read_sheet(rows: list[list[str]], pictures: Container[str]) -> list[Row] | None:
    for number, row in enumerate(rows[:20]):
        headings = [words(cell) for cell in row]
        column = next((name for name in _ID if name in headings), None)
        if column and sum(map(bool, row)) > 1:
            records = [dict(zip(headings, row, strict=False)) for row in rows[number + 1 :]]
            records = [r for r in records if r.get(column) and words(r[column]) != column]
            return _interpret(records, headings, column)
    pairs = [cells for row in rows if len(cells := [cell for cell in row if cell]) == 2]
    ids = [picture_id(name) for name, _ in pairs]
    if not any(name in pictures or is_isic(name) for name in ids):
        return None
    # ISIC 2016 has no header, and writes benign and malignant as 0 and 1 too.
    column = "target" if all(map(is_isic, ids)) else "label"
    return _interpret([{"id": name, column: label} for name, label in pairs], ["id", column], "id")


def _sheets(path: Path) -> list[list[list[str]]]:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise SkinedgeError(f"cannot read the table {path}: save it as .xlsx or CSV")
    try:
        if path.suffix.lower() == ".xlsx":
            import openpyxl

            with path.open("rb") as file:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                sheets = [list(sheet.values) for sheet in book.worksheets if sheet.sheet_state == "visible"]
        else:
            text = str(charset_normalizer.from_path(path).best() or "")
            delimiter = max("\t;,|", key=text.count)
            sheets = [list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter))]
    except (OSError, csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise SkinedgeError(f"cannot read the table {path}: {error}") from error
    return [[list(map(_text, row)) for row in sheet] for sheet in sheets]


def _text(cell: object) -> str:
    return "" if cell is None else re.sub(r"^(\d+)[.,]0+$", r"\1", str(cell).strip())


def _interpret(records: list[dict[str, str]], headings: list[str], id_column: str) -> list[Row]:
    def first(record: dict[str, str], columns: tuple[str, ...]) -> str:
        values = (record.get(column, "") for column in columns)
        return next((value for value in values if value.casefold() not in _BLANK), "")

    def ticked(record: dict[str, str], column: str) -> bool:
        return record.get(column, "").casefold() in _YES

    one_hot = [
        heading
        for heading in headings
        if code_of(heading) in KNOWN and all(r.get(heading, "").casefold() in _YES | _NO for r in records)
    ]
    has_labels = any(first(record, _LABEL) for record in records)
    nevus_implied = sorted(one_hot) == ["melanoma", "seborrheic keratosis"]  # ISIC 2017

    def labels(record: dict[str, str]) -> list[str]:
        if has_labels:
            return [first(record, _LABEL)]
        if len(one_hot) > 1:
            return [column for column in one_hot if ticked(record, column)] or ["nv"] * nevus_implied
        coarse = first(record, _COARSE_LABEL).casefold()
        return [COARSE[coarse in _YES] if coarse and coarse in _YES | _NO else coarse]

    return [
        Row(
            picture_id(record[id_column]),
            tuple(code_of(label) for label in labels(record) if label),
            {
                name: value.casefold()
                for name, columns in _FIELDS.items()
                if (value := first(record, columns))
            },
            {"malignancy", "refer", "total ms"} <= record.keys(),
        )
        for record in records
    ]
