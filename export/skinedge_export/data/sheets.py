"""From a CSV file or a workbook, as people and spreadsheets save them, to headings and records."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from skinedge.errors import SkinedgeError

from .columns import PARTS, UNDERSTOOD, heading
from .diagnoses import is_malignant
from .identity import is_isic, picture_id
from .text import folded

SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
_TOP = 40  # The rows among which the headings are looked for.
_END = "\ufdd0"  # No text has this character.

IsPicture = Callable[[str], bool]
_Lines = list[tuple[int, list[str]]]


@dataclass
class Sheet:
    """`titles` has each `heading` as the file spells it. The records' cells are `folded`."""

    titles: dict[str, str]
    records: list[dict[str, str]]
    typed: dict[str, str] = field(default_factory=dict)
    """Each cell's text as it was first typed."""

    def cell(self, text: str) -> str:
        """Fold a text, and remember how it was typed."""
        found = cell(text)
        if found not in self.typed and not found.isdigit():
            self.typed[found] = unicodedata.normalize("NFC", text.strip())
        return found


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").replace("\0", "")
    except UnicodeDecodeError as error:
        raise SkinedgeError(
            f'{path} is not UTF-8 text: save it again as UTF-8 (in Excel, as "CSV UTF-8" or as .xlsx)'
        ) from error
    except OSError as error:
        raise SkinedgeError(f"cannot read the table {path}: {error.strerror}") from error


def read_sheets(path: Path, is_picture: IsPicture, named: Collection[str]) -> list[Sheet]:
    """`named` are the headings that the user asked for."""
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise SkinedgeError(f"cannot read the table {path}: save it as .xlsx or CSV")
    known = UNDERSTOOD.union(named)
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    sheets = []
    for lines in _workbook(path) if workbook else [_separated(path, is_picture, known)]:
        lines = [(number, row) for number, row in lines if any(row)]
        titles, lines = _headed(lines, is_picture, known)
        headings = list(map(heading, titles))
        if not workbook:
            _check_widths(path, headings, lines, known)
        for at, name in enumerate(headings):
            if name and name in headings[:at]:
                headings[at] = f"{name} again"
        sheet = Sheet(dict(zip(headings, titles, strict=True)), [])
        rows = (map(sheet.cell, row) for _, row in lines if row != titles)
        sheet.records = [dict(zip(headings, row, strict=False)) for row in rows]
        sheets.append(sheet)
    return sheets


def cell(text: str) -> str:
    """Folded, and with a whole number as such however a spreadsheet wrote it."""
    text = folded(text)
    if text[:1].isdigit():
        if re.fullmatch(r"\d(\.\d+)?e[+-]\d\d?", text):
            return f"{float(text):.15g}"
        return re.sub(r"^(\d+)[.,]0+$", r"\1", text)
    return text


def _workbook(path: Path) -> list[_Lines]:
    import openpyxl

    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in visible:
                sheet.reset_dimensions()  # Some programs state too few rows.
            sheets = [list(sheet.values) for sheet in visible]
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise SkinedgeError(f"cannot read the table {path}: {error}") from error
    return [
        [(number, ["" if c is None else str(c).strip() for c in row]) for number, row in enumerate(sheet, 1)]
        for sheet in sheets
    ]


def _separated(path: Path, is_picture: IsPicture, known: Collection[str]) -> _Lines:
    """The separator is the one that makes headings and pictures' names appear, whatever the notes hold."""
    text = read_text(path)
    top = [line[:10_000] for line in text.split("\n", _TOP)[:_TOP]]

    def sense(separator: str) -> tuple[int, int, int]:
        rows = [[c.strip(' "') for c in line.split(separator)] for line in top if separator in line]
        headings = max((len({heading(c) for c in row if heading(c) in known}) for row in rows), default=0)
        return headings * (headings > 1) + sum(any(map(is_picture, row)) for row in rows), headings, len(rows)

    separator = max(",;\t|", key=sense)
    if path.suffix.lower() == ".txt" and not sense(separator)[0]:
        separator = " "
    source = itertools.chain(io.StringIO(text.removesuffix("\n") + "\n"), [_END])
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    lines: _Lines = []
    number = 1
    try:
        for row in reader:
            if row == [_END]:
                return lines
            inner = [line for c in row if "\n" in c for line in c.split("\n")[1:] if separator in line]
            if any(is_picture(c.strip(' "')) for line in inner for c in line.split(separator)):
                break
            lines.append((number, [c.strip() for c in row]))
            if row and row[-1].endswith(_END):
                break
            number = reader.line_num + 1
    except csv.Error:  # A cell of over 128 kB.
        pass
    raise SkinedgeError(f'{path}, line {number}: a quote (") is not closed, and hides the rows after it')


def _headed(lines: _Lines, is_picture: IsPicture, known: Collection[str]) -> tuple[list[str], _Lines]:
    """The headings, below any title, and the rows under them."""
    top = [row for _, row in lines[:_TOP]]
    first = next((at for at, row in enumerate(top) if any(map(is_picture, row))), len(top))

    def sense(row: list[str]) -> int:
        found = {name for name in map(heading, row) if name in known or is_malignant(name) is not None}
        return len(found) if sum(map(bool, row)) > 1 else 0

    above = [at for at in range(first) if any(heading(c) in known for c in top[at]) and sense(top[at])]
    if not above and 0 < first < len(top) and sense(top[first - 1]) > 1:  # Classes as headings.
        above = [first - 1]
    if above:
        at = max(above, key=lambda at: (sense(top[at]), at))
        return top[at], lines[at + 1 :]
    titles = _without_headings([row for _, row in lines[first:]], is_picture, headed=first > 0)
    return (titles, lines) if titles or not first else (top[min(first, len(top)) - 1], lines[first:])


def _without_headings(rows: list[list[str]], is_picture: IsPicture, headed: bool) -> list[str]:
    """Headings by content. Under a heading that we do not know, only well-known classes are labels."""
    columns = [[cell(c) for c in column if c] for column in itertools.zip_longest(*rows, fillvalue="")]
    titles = [""] * len(columns)
    names = iter(("image", "image_b"))
    for at, values in enumerate(columns):
        if values and set(values) <= {*PARTS, "unassigned"}:
            titles[at] = "split"
        elif any(is_picture(c) and not (c.isdigit() and "image" in titles) for c in values):
            titles[at] = next(names, "")
    others = [at for at, values in enumerate(columns) if values and not titles[at]]
    if "image" not in titles or len(others) > 1:
        return []
    for at in others:
        if headed and sum(is_malignant(c) is not None for c in columns[at]) < len(columns[at]) / 2:
            return []
        isic = all(is_isic(picture_id(c)) for c in columns[titles.index("image")])
        titles[at] = (
            "isic_2016" if isic and set(columns[at]) <= {"0", "1", "benign", "malignant"} else "label"
        )
    return titles


def _check_widths(path: Path, headings: list[str], lines: _Lines, known: Collection[str]) -> None:
    """A separator in a cell without quotes moves the cells after it, which is harmless only at the end."""
    width = max((at + 1 for at, name in enumerate(headings) if name), default=0)
    used = [name in known or is_malignant(name) is not None for name in headings[:width] if name]
    if not any(used) or (not used[-1] and used == sorted(used, reverse=True)):
        return
    for number, row in lines:
        if any(row[len(headings) :]):
            raise SkinedgeError(
                f"{path}, line {number}: it has {len(row)} cells under {width} headings. "
                "Put quotes around a text that holds the separator"
            )
