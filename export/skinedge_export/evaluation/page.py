"""An evaluation as one self-contained HTML page, for a clinical reader."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from skinedge.bundle import Bundle
from skinedge.picture import load
from skinedge.text import printable

from ..data.diagnoses import name_of
from . import charts, tables, wording
from .figures import Answers
from .summary import Evaluation

MISTAKES = 12
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def page(evaluation: Evaluation, bundle: Bundle, inputs: Sequence[Path]) -> str:
    """`inputs` are the data's folders and tables. The page names no folder above them."""
    summary = evaluation.summary
    answers = Answers([case for case in evaluation.cases if case.scorable], bundle)
    environment = jinja2.Environment(autoescape=True, finalize=lambda value: printable(str(value)))
    environment.filters["cell"] = _cell
    return environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        data=", ".join(summary["data"]),
        conclusion=wording.conclusion(summary),
        facts=wording.facts(summary),
        sections=tables.sections(summary),
        charts=_charts(answers, bundle),
        mistakes=_mistakes(answers, bundle),
        method=wording.method(summary),
        findings=[_shortened(line, [*inputs, bundle.folder]) for line in summary["findings"]],
    )


def _shortened(text: str, paths: Sequence[Path]) -> str:
    names = {
        str(form): path.resolve().name for path in paths for form in (path, path.absolute(), path.resolve())
    }
    longest_first = sorted(names.keys() - {"."}, key=len, reverse=True)
    return re.sub(
        rf"(?<![\w./])({'|'.join(map(re.escape, longest_first))})", lambda found: names[found[0]], text
    )


def _cell(cell: str | tables.Measure) -> tuple[str, str]:
    """A value, and its interval."""
    if isinstance(cell, str):
        return cell, ""
    value, low, high = (
        wording.percent(x or 0) if cell.share else f"{x:.3f}"
        for x in (cell.estimate["value"], cell.estimate["low"], cell.estimate["high"])
    )
    return value, f"{low}\N{EN DASH}{high}".replace("%", "")


def _charts(answers: Answers, bundle: Bundle) -> dict[str, dict[str, str]]:
    drawn: dict[str, dict[str, str]] = defaultdict(dict)
    with matplotlib.rc_context(_STYLE):
        for section, own in charts.BY_SECTION.items():
            for title, draw in own.items():
                figure, file = Figure((4.6, 3.9), layout="constrained"), io.BytesIO()
                if draw(figure.subplots(), answers, bundle):
                    figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
                    drawn[section][title] = _embedded(file, "svg+xml")
    return drawn


def _mistakes(answers: Answers, bundle: Bundle) -> list[dict[str, Any]]:
    """Malignant lesions that were not referred come first, then the most confident wrong labels."""
    missed = answers.malignant & ~answers.refer
    ranked = [
        (bool(missed[index]), case.result.probabilities[case.result.label or ""], index)
        for index, case in enumerate(answers.cases)
        if missed[index] or case.truth not in (-1, case.label)
    ]
    mistakes = []
    for not_referred, _, index in sorted(ranked, reverse=True)[:MISTAKES]:
        sample, file = answers.cases[index].sample, io.BytesIO()
        Image.fromarray(load(sample.path, bundle.input_size).pixels).save(file, "JPEG", quality=85)
        mistakes.append({
            "source": _embedded(file, "jpeg"),
            "name": sample.path.name,
            "caption": f"{name_of(sample.label)}, labelled {answers.results[index].name}",
            "missed": not_referred,
        })  # fmt: skip
    return mistakes


def _embedded(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
