"""Results as text, JSON lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

import click

from .classifier import Classifier
from .result import Result

NOT_A_DIAGNOSIS = (
    "This is not a diagnosis. Have a clinician see any lesion that is new, changing or worrying."
)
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


def as_json(results: Iterable[Result], classifier: Classifier) -> Iterator[str]:
    return (json.dumps(result, default=vars) for result in results)


def as_csv(results: Iterable[Result], classifier: Classifier) -> Iterator[str]:
    classes = classifier.bundle.classes
    first = ["path", "status", "reason", "label", "name", "malignancy", "refer"]
    members = [f"{member.name}_{key}" for member in classifier.members for key in ("label", "backend", "ms")]
    header = [*first, *(f"p_{label}" for label in classes), "total_ms", *members, "explanation"]
    yield _csv_line(header)
    for result in results:
        cells = [getattr(result, key) for key in first]
        cells += [*map(result.probabilities.get, classes), result.timing_ms["total"]]
        cells += [cell for member in result.members for cell in (member.label, member.backend, member.ms)]
        yield _csv_line(cells + [None] * (len(header) - len(cells) - 1) + [result.explanation])


def as_cell(value: object) -> object:
    """For CSV: text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, str):
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return str(value).lower() if isinstance(value, bool) else value


def _csv_line(cells: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(as_cell, cells))
    return line.getvalue()


def as_text(results: Iterable[Result], classifier: Classifier) -> Iterator[str]:
    for result in results:
        yield click.style(printable(result.path or "-"), bold=True)
        lines = _answer(result, classifier) if result.status == "ok" else [headline(result)]
        yield "\n".join(f"  {line}".rstrip() for line in lines) + "\n"
    yield NOT_A_DIAGNOSIS


def headline(result: Result) -> str:
    if result.status == "ok":
        coded = str(result.name).casefold() != str(result.label).casefold()
        return printable(f"Most like: {result.name}" + f" ({result.label})" * coded)
    return printable(f"{'Cannot be judged' if result.status == 'unusable' else 'Error'}: {result.reason}")


def verdict(result: Result, classifier: Classifier) -> list[str]:
    """The label, the referral and, if the pool favours another class, that."""
    bundle = classifier.bundle
    score = f"malignancy {percent(result.malignancy or 0)}, threshold {result.threshold:.0%}"
    if not bundle.malignant:
        referral = "Refer to a clinician: this model cannot tell which of its classes are malignant"
    elif not result.threshold:
        referral = "Refer to a clinician: this model has no referral threshold, and refers every picture"
    elif result.refer:
        referral = f"Refer to a clinician ({score})"
    else:
        referral = f"Below the referral threshold ({score}), which does not rule out cancer"
    lines = [
        f"{headline(result)}, with {result.votes.get(result.label or '', 0)} of {len(result.members)} votes",
        referral,
    ]
    if (top := ranked(result)[0][0]) != result.label:
        lines.append(
            printable(f"The members disagree: their pooled probabilities favour {bundle.names[top]}")
        )
    return lines


def ranked(result: Result) -> list[tuple[str, float]]:
    return sorted(result.probabilities.items(), key=lambda item: -item[1])


def _answer(result: Result, classifier: Classifier) -> list[str]:
    lines = verdict(result, classifier)
    if result.refer:
        lines[1] = click.style(lines[1], fg="yellow", bold=True)
    if result.explanation:
        lines.append(printable(f"Explained in {result.explanation}"))
    shares = [
        (classifier.bundle.names[label], percent(share).rjust(4), "#" * round(share * BAR))
        for label, share in ranked(result)
    ]
    members = [
        (m.name, m.label, m.backend, percent(m.probabilities[m.label]), f"{m.ms:.1f} ms")
        for m in result.members
    ]
    members.append(("whole picture", "", "", "", f"{result.timing_ms['total']:.1f} ms"))
    return [*lines, "", *table(shares, left=3).split("\n"), "", *table(members, left=3).split("\n")]


FORMATS = {"text": as_text, "json": as_json, "csv": as_csv}
