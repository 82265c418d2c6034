"""An evaluation or a ranking as text."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import click

from skinedge.text import printable, table

from . import tables, wording
from .metrics import as_text
from .tables import Measure, Table

WIDTH = 120


def evaluation(summary: dict[str, Any]) -> Iterator[str]:
    yield from map(printable, wording.conclusion(summary))
    yield ""
    yield table(wording.facts(summary), left=2)
    for section in tables.sections(summary).values():
        yield from map(_table, section)
    yield ""
    yield from map(printable, [*wording.method(summary), *summary["findings"]])


def ranking(ranked: dict[str, Any]) -> Iterator[str]:
    yield from map(printable, ranked["findings"])
    yield _table(tables.ranking(ranked))


def _table(given: Table) -> str:
    """In a wide table, an interval stands under its value and a heading takes several lines."""
    rows = [
        [as_text(cell.estimate) if isinstance(cell, Measure) else cell for cell in row] for row in given.rows
    ]
    text = table([given.header, *rows])
    if max(map(len, text.split("\n"))) > WIDTH:
        header = [textwrap.wrap(title, 11, break_long_words=False) for title in given.header]
        cells = [
            [
                text.strip(")").split(" (") if isinstance(cell, Measure) else [text]
                for cell, text in zip(*both, strict=True)
            ]
            for both in zip(given.rows, rows, strict=True)
        ]
        text = table([line for row in (header, *cells) for line in zip_longest(*row, fillvalue="")])
    return "\n".join(
        ["", click.style(printable(given.title), bold=True), text, *textwrap.wrap(given.note, WIDTH)]
    )
