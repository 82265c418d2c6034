"""Dividing pictures by the columns of their tables."""

import re
from collections import defaultdict
from collections.abc import Sequence

from skinedge.errors import SkinedgeError

from ..data.samples import Sample
from ..data.text import folded, words
from .cases import Case

DEFAULT = ("sex", "age", "site", "skin_type", "skin_tone", "confirmed_by")
_AGE = ("age", "age approx", "age approximate")


def chosen(by: Sequence[str], samples: Sequence[Sample]) -> dict[str, list[str]]:
    """The columns of each table of subgroups, by the table's name. "A,B" crosses two columns."""

    def values(column: str) -> set[str]:
        return {sample.value(column) for sample in samples} - {""}

    by = by or [c for c in ("source", "modality") if len(values(c)) > 1] + list(filter(values, DEFAULT))
    tables = {name: [name] if values(name) else [part.strip() for part in name.split(",")] for name in by}
    for column in (column for columns in tables.values() for column in columns if not values(column)):
        known = {name for sample in samples for name in ("source", "modality", *sample.columns)}
        listed = ", ".join(sorted(name.replace(" ", "_") for name in filter(values, known)))
        raise SkinedgeError(
            f"no picture has a value in the column {column!r} of --by: expected one of {listed}"
        )
    if {"source", "modality"} <= set(map(words, tables)):
        tables.setdefault("source,modality", ["source", "modality"])
    return tables


def divided(cases: Sequence[Case], columns: Sequence[str]) -> dict[str, list[Case]]:
    """By value, in natural order and in its first spelling. Cases that lack a value are left out."""
    groups = defaultdict(list)
    spelled: dict[str, str] = {}
    for case in cases:
        values = [_banded(column, case.sample.value(column)) for column in columns]
        if all(values):
            name = ", ".join(values)
            groups[spelled.setdefault(folded(name), name)].append(case)
    return {name: groups[name] for name in sorted(groups, key=_natural)}


def _banded(column: str, value: str) -> str:
    if words(column) not in _AGE:
        return value
    try:
        start = int(float(value.replace(",", ".")) // 20 * 20)
    except (ValueError, OverflowError):
        return value
    return f"{start}-{start + 19}" if start < 80 else "80+"


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), folded(name))
