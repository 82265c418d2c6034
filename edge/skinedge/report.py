"""Results as JSON lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

from .result import Result
from .text import printable

_FIRST_COLUMNS = ("path", "status", "reason", "label", "name", "malignancy", "refer")
_LAST_COLUMNS = ("explanation", "modality", "reason_code", "threshold", "model")


def as_json(results: Iterable[Result]) -> Iterator[str]:
    return (json.dumps(result, default=vars) for result in results)


def as_csv(results: Iterable[Result], classes: Sequence[str], members: Sequence[str]) -> Iterator[str]:
    by_member = [f"{member}_{key}" for member in members for key in ("label", "backend", "ms")]
    header = [*_FIRST_COLUMNS, *(f"p_{label}" for label in classes), "total_ms", *by_member]
    yield _csv_line([*header, *_LAST_COLUMNS])
    for result in results:
        cells = [getattr(result, key) for key in _FIRST_COLUMNS]
        cells += [*map(result.probabilities.get, classes), result.timing_ms["total"]]
        cells += [cell for member in result.members for cell in (member.label, member.backend, member.ms)]
        cells += [None] * (len(header) - len(cells))
        yield _csv_line(cells + [getattr(result, key) for key in _LAST_COLUMNS])


def as_cell(value: object) -> object:
    """For CSV: text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, str):
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return str(value).lower() if isinstance(value, bool) else value


def _csv_line(cells: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(as_cell, cells))
    return line.getvalue()
