"""What a table says: which column names the pictures, which hold their classes, and what else it knows."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skinedge.errors import SkinedgeError
from skinedge.files import PICTURE_SUFFIXES

from . import columns, published
from .columns import BLANK, NO, PARTS, YES
from .diagnoses import COARSE, KNOWN, agreed, code_of, is_malignant
from .identity import is_isic, picture_id
from .sheets import IsPicture, Sheet
from .text import words

INDETERMINATE = "indeterminate"

_Records = Sequence[dict[str, str]]


@dataclass(frozen=True)
class Row:
    """`labels` has all that the row says of the class, such as both mel and malignant."""

    name: str
    labels: tuple[str, ...]
    fields: dict[str, str]
    cells: dict[str, str]


@dataclass
class Table:
    path: Path
    rows: list[Row] = field(default_factory=list)
    used: dict[str, list[str]] = field(default_factory=dict)
    """The titles of the columns that were used, by what they give."""
    by_lesion: bool = False
    """Whether the rows name lesions and not pictures."""
    overrides: bool = False
    """Whether its classes replace the finer diagnoses of other tables."""


def is_prediction(sheet: Sheet, path: Path) -> bool:
    """A model's answers, or the form for a challenge's."""
    ours = {"malignancy", "refer"} <= sheet.titles.keys()
    return ours or bool(re.search(r"submission|predict|\bpreds\b", words(path.stem)))


def interpret(
    sheet: Sheet, path: Path, is_picture: IsPicture, id_column: str | None, label_column: str | None
) -> Table:
    """With no `label_column` the headings tell. One that the sheet lacks gives no labels."""
    published.spell_out(sheet, path, id_column)
    titles, table = sheet.titles, Table(path, overrides=published.is_milk10k(sheet))
    if not (key := id_column if id_column in titles else _picture_column(sheet, is_picture)):
        key, table.by_lesion = next((name for name in columns.FIELDS["lesion"] if name in titles), ""), True
    records = [record for record in sheet.records if key and record.get(key, "") not in BLANK]
    if not records:
        return table
    # Totals and legends say nothing of what a column holds.
    typical = [record for record in records if is_picture(record[key])] or records
    fields = {
        name: [c for c in headings if c in titles and c != label_column]
        for name, headings in columns.FIELDS.items()
    }
    fields["split"] += [
        name for name in columns.VAGUE_SPLIT if (cells := _cells(typical, name)) and cells <= PARTS.keys()
    ]
    others = [name for name in titles if name and name != key and name not in fields["split"]]
    labelling = _Labelling(typical, key, others, label_column)
    implied = published.implied_modality(sheet, key)
    for record in records:
        said = {name: text for name, headings in fields.items() if (text := _first(record, headings))}
        said |= {"implied_modality": implied} if implied else {}
        typed = {
            name: sheet.typed.get(text, text) for name, text in record.items() if name and text not in BLANK
        }
        table.rows.append(Row(record[key], labelling.labels(record), said, typed))
    labelled = [row for row in table.rows if row.labels]
    conflicting = [row for row in labelled if agreed(row.labels) is None]
    if len(labelling.named) > 1 and len(conflicting) > len(labelled) / 2:
        raise SkinedgeError(
            f"{path}: the columns {' and '.join(titles[name] for name in labelling.named)} disagree, as for "
            f"{conflicting[0].name} ({'/'.join(conflicting[0].labels)}): choose one with --label-column"
        )
    used = {"lesions" if table.by_lesion else "pictures": [key], "classes": labelling.used()} | {
        name: fields[name] for name in ("patient", "lesion", "same_as", "split", "modality")
    }
    table.used = {role: [titles[name] for name in names] for role, names in used.items() if names}
    return table


def _cells(records: _Records, column: str) -> set[str]:
    return {record.get(column, "") for record in records} - BLANK


def _first(record: dict[str, str], headings: Sequence[str]) -> str:
    for name in headings:
        if record.get(name, "") not in BLANK:
            return record[name]
    return ""


def _picture_column(sheet: Sheet, is_picture: IsPicture) -> str | None:
    """One that names pictures which are there, and if several do, the one that says most of the file."""

    def fit(column: str) -> tuple[bool, bool, bool]:
        names = (record.get(column, "") for record in sheet.records)
        name = next((name for name in names if is_picture(name)), "")
        return bool(name), name.endswith(PICTURE_SUFFIXES), "/" in name.replace("\\", "/")

    understood = [name for name in columns.PICTURE if name in sheet.titles]
    if understood and any(fit(best := max(understood, key=fit))):
        return best
    # Under another heading, a bare number could be anything.
    found = [
        name
        for name in sheet.titles
        if not re.search("mask|segment|thumb", name)
        and any(is_picture(text) and not text.isdigit() for text in _cells(sheet.records, name))
    ]
    if len(found) == 1:
        return found[0]
    lesions = sheet.titles.keys() & columns.FIELDS["lesion"]
    return next((name for name in understood if not (lesions and name in ("id", "name"))), None)


class _Labelling:
    """The columns of one table that hold classes."""

    def __init__(self, records: _Records, key: str, headings: list[str], chosen: str | None) -> None:
        headings = [name for name in headings if chosen in (None, name)]
        self.coarse = [name for name in headings if name in columns.MALIGNANCY]
        self.hierarchy = [name for name in columns.HIERARCHY if name in headings]
        self.named = [name for name in headings if name.removesuffix(" again") in columns.LABEL]
        self.one_hot = [] if chosen else _one_hot(records, headings, alone=not self.named)
        self.coarse = [name for name in self.coarse if name not in self.one_hot]
        for name in headings:
            cells = _cells(records, name) if name in (*columns.VAGUE_LABEL, chosen) else set()
            if not cells or name in self.used():
                continue
            if name == "target" and is_isic(picture_id(records[0][key])) and cells <= {"0", "1"}:
                # It means melanoma in some challenges, so a diagnosis outranks it. Only zeros are a form.
                self.coarse += [name] * ("1" in cells and not self.used())
            elif any(is_malignant(text) is not None for text in cells) or not self.used():
                scores = name == "target" and any(re.fullmatch(r"0[.,]\d+", text) for text in cells)
                self.named += [name] * (not scores)
        self._codes = self._numbered(records)

    def used(self) -> list[str]:
        return [*self.named, *self.one_hot, *self.hierarchy, *self.coarse]

    def _numbered(self, records: _Records) -> dict[str, dict[str, str]]:
        """For a column of numbers beside one of names: each name's usual number."""
        numeric = [name for name in self.named if _cells(records, name) <= YES | NO or _digits(records, name)]
        self._spelled = [name for name in self.named if name not in numeric] + self.hierarchy
        if not (self._spelled or self.one_hot):
            return {}
        codes = {}
        for name in numeric:
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for record in records:
                counts[self._spelling(record)][record.get(name, "")] += 1
            codes[name] = {text: numbers.most_common(1)[0][0] for text, numbers in counts.items()}
        return codes

    def _spelling(self, record: dict[str, str]) -> str:
        return _first(record, self._spelled) or " ".join(self._ticked(record))

    def _ticked(self, record: dict[str, str]) -> list[str]:
        return [name for name in self.one_hot if record.get(name) in YES and name not in BLANK]

    def labels(self, record: dict[str, str]) -> tuple[str, ...]:
        found = self._ticked(record)
        for name in self.named:
            text = record.get(name, "")
            if name not in self._codes or (
                (spelling := self._spelling(record)) and text != self._codes[name].get(spelling, text)
            ):
                found.append(text)
        levels = [record[name] for name in self.hierarchy if record.get(name, "") not in BLANK]
        found += [level for level in levels if code_of(level) in KNOWN][:1] or levels[:1]
        for name in self.coarse:
            text = record.get(name, "")
            if text and text in YES | NO:
                text = COARSE[text in YES]
            found.append(INDETERMINATE if INDETERMINATE in text else text.replace("non-neoplastic", "benign"))
        labels = dict.fromkeys(code_of(text) for text in found if text not in BLANK)
        if labels.keys() & KNOWN.keys() - set(COARSE):
            labels.pop(INDETERMINATE, None)
        return (INDETERMINATE,) if INDETERMINATE in labels else tuple(labels)


def _digits(records: _Records, column: str) -> bool:
    return all(text.isdigit() for text in _cells(records, column))


def _one_hot(records: _Records, headings: list[str], alone: bool) -> list[str]:
    """The columns of 0 and 1 that are classes. One that is ticked along with a class is a remark instead."""
    headings = [name for name in headings if name == "malignant" or name not in columns.UNDERSTOOD]
    allowed = YES | NO
    ticks = {
        name: {at for at, record in enumerate(records) if record.get(name) in YES}
        for name in headings
        if sum(record.get(name, "") in allowed for record in records) >= 0.9 * len(records)
    }
    known = [name for name in ticks if is_malignant(name) is not None]
    if "malignant" in known and any(
        ticks["malignant"] & ticks[name] for name in known if name != "malignant"
    ):
        known.remove("malignant")
        del ticks["malignant"]
    if not alone or (not known and len(ticks) < len(headings) - 1):
        return known if len(known) > 1 else []
    counts = Counter(at for name in known or ticks for at in ticks[name])
    own = [
        name
        for name, rows in ticks.items()
        if name not in known and rows and sum(counts[at] <= (not known) for at in rows) >= 0.8 * len(rows)
    ]
    classes = known + own
    covered = len(set().union(*(ticks[name] for name in classes)))
    return classes if len(classes) > 1 and (len(known) > 1 or covered >= 0.8 * len(records)) else []
