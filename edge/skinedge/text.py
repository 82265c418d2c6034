"""Results in words, for a terminal or a figure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from .bundle import Bundle
    from .result import Result

NOT_A_DIAGNOSIS = (
    "This is not a diagnosis. Have a clinician see any lesion that is new, changing or worrying."
)
CLINICAL = "This is from a clinical photo, without a dermatoscope, so the answer is less sure"
BAR = 20


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def percent(share: float) -> str:
    """Never 0% or 100%: no model is that sure."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def as_text(results: Iterable[Result], bundle: Bundle, title: str | None = None) -> Iterator[str]:
    """Each result under its path, or under `title`."""
    for result in results:
        yield click.style(title or printable(result.path or "-"), bold=True)
        lines = _answer(result, bundle) if result.status == "ok" else [headline(result)]
        yield "\n".join(f"  {line}".rstrip() for line in lines) + "\n"
    yield NOT_A_DIAGNOSIS


def headline(result: Result) -> str:
    if result.status == "ok":
        coded = str(result.name).casefold() != str(result.label).casefold()
        return printable(f"Most like: {result.name}" + f" ({result.label})" * coded)
    return printable(f"{'Cannot be judged' if result.status == 'unusable' else 'Error'}: {result.reason}")


def referral(result: Result, bundle: Bundle) -> str:
    """Whether to refer, and why."""
    malignancy, threshold = result.malignancy or 0, result.threshold or 0
    if not bundle.malignant:
        return "Refer to a clinician: this model cannot tell which of its classes are malignant"
    if not threshold:
        return "Refer to a clinician: with no referral threshold, this model refers every picture"
    score, limit = _told_apart(malignancy, threshold)
    if not result.refer:
        numbers = f"malignancy {score}, under {limit}"
        return f"Below the referral threshold ({numbers}), which does not rule out cancer"
    by_label = result.label in bundle.malignant and malignancy < threshold
    relation = "under" if by_label else "at" if score == limit else "above"
    why = ": the label is malignant" * by_label
    return f"Refer to a clinician{why} (malignancy {score}, {relation} the threshold of {limit})"


def _told_apart(malignancy: float, threshold: float) -> tuple[str, str]:
    """Both as percentages, with as many decimals as it takes to show which is higher."""
    if 0.015 <= threshold <= 0.985 and abs(malignancy - threshold) > 0.01:
        return percent(malignancy), percent(threshold)
    for digits in range(1, 5):
        score, limit = f"{malignancy:.{digits}%}", f"{threshold:.{digits}%}"
        if score != limit:
            break
    return score, limit


def verdict(result: Result, bundle: Bundle) -> list[str]:
    """The label, the referral, and then any reason for doubt."""
    count = len(result.members)
    votes = f"with {result.votes.get(result.label or '', 0)} of {count} votes"
    by = votes if count > 1 else printable(f"by {result.members[0].name} alone")
    lines = [f"{headline(result)}, {by}", referral(result, bundle)]
    if result.modality == "clinical":
        lines.append(CLINICAL)
    if (top := ranked(result)[0][0]) != result.label:
        lines.append(
            printable(f"The members disagree: their pooled probabilities favour {bundle.names[top]}")
        )
    return lines


def ranked(result: Result) -> list[tuple[str, float]]:
    return sorted(result.probabilities.items(), key=lambda item: -item[1])


def _answer(result: Result, bundle: Bundle) -> list[str]:
    lines = verdict(result, bundle)
    if result.refer:
        lines[1] = click.style(lines[1], fg="yellow", bold=True)
    if result.explanation:
        lines.append(printable(f"Explained in {result.explanation}"))
    shares = [
        (bundle.names[label], percent(share).rjust(4), "#" * round(share * BAR))
        for label, share in ranked(result)
    ]
    members = [
        (m.name, m.label, m.backend, percent(m.probabilities[m.label]), f"{m.ms:.1f} ms")
        for m in result.members
    ]
    members.append(("total", "", "", "", f"{result.timing_ms['total']:.1f} ms"))
    return [*lines, "", *table(shares, left=3).split("\n"), "", *table(members, left=3).split("\n")]
