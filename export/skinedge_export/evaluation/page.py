"""An evaluation as one self-contained HTML page."""

import base64
import io
import json
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from sklearn.metrics import roc_curve

from skinedge.bundle import Bundle
from skinedge.picture import load
from skinedge.text import NOT_A_DIAGNOSIS, percent, printable

from . import metrics
from .evaluate import Evaluation
from .tables import introduction, tables

MISTAKES = 18
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def page(evaluation: Evaluation, bundle: Bundle) -> str:
    charts = {}
    with matplotlib.rc_context(_STYLE):
        for title, draw in _CHARTS.items():
            figure, file = Figure((4.6, 4.1), layout="constrained"), io.BytesIO()
            if draw(figure.subplots(), evaluation, bundle):
                figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
                charts[title] = _embedded(file, "svg+xml")
    environment = jinja2.Environment(autoescape=True, finalize=lambda value: printable(str(value)))
    return environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        introduction=introduction(evaluation.summary),
        tables=list(tables(evaluation.summary)),
        charts=charts,
        mistakes=_mistakes(evaluation, bundle),
        warning=NOT_A_DIAGNOSIS,
    )


def _embedded(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _confusion(axes: Axes, evaluation: Evaluation, bundle: Bundle) -> bool:
    if not (evaluation.truth >= 0).any():
        return False
    counts = np.array(evaluation.summary["votes"][evaluation.summary["vote"]]["confusion"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, count, ha="center", va="center", color="w" if shares[row, column] > 0.55 else "k"
        )
    axes.set_xticks(range(len(counts)), bundle.classes, rotation=45)
    axes.set_yticks(range(len(counts)), bundle.classes)
    axes.set(xlabel="label given", ylabel="true class")
    return True


def _roc(axes: Axes, evaluation: Evaluation, bundle: Bundle) -> bool:
    sick, results = evaluation.sick, evaluation.results
    if len(set(sick)) < 2:
        return False
    for index, member in enumerate(results[0].members):
        scores = [sum(r.members[index].probabilities[c] for c in bundle.malignant) for r in results]
        axes.plot(*roc_curve(sick, scores)[:2], linewidth=1, label=member.name)
    axes.plot(*roc_curve(sick, [r.malignancy for r in results])[:2], "k", label="ensemble")
    refer = np.array([result.refer for result in results])
    axes.plot(refer[~sick].mean(), refer[sick].mean(), "ko", label="referral")
    axes.set(xlabel="1 - specificity", ylabel="sensitivity")
    axes.legend(loc="lower right", frameon=False)
    return True


def _reliability(axes: Axes, evaluation: Evaluation, bundle: Bundle) -> bool:
    known = evaluation.truth >= 0
    if not known.any():
        return False
    pool = np.array([list(result.probabilities.values()) for result in evaluation.results])[known]
    weight, confidence, correct = metrics.reliability(np.ones((1, len(pool))), evaluation.truth[known], pool)
    x, y = (metrics.ratio(values, weight)[0] for values in (confidence, correct))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(x, y, linewidth=1)
    axes.scatter(x, y, 400 * weight[0] / weight.sum())
    axes.set(xlabel="top probability (a dot's area is its weight)", ylabel="share right")
    return True


def _training(axes: Axes, evaluation: Evaluation, bundle: Bundle) -> bool:
    curves = json.loads(bundle.records["curves.json"].read())
    for member in bundle.members:
        if points := curves.get(member.name):
            epochs = [point["epoch"] for point in points]
            (line,) = axes.plot(epochs, [point["loss"] for point in points], label=member.name)
            axes.plot(
                epochs, [p.get("validation_loss", np.nan) for p in points], "--", color=line.get_color()
            )
    axes.set(xlabel="epoch", ylabel="loss (dashed: validation, classes weighted equally)")
    return bool(axes.lines and axes.legend(frameon=False))


_CHARTS = {
    "Confusion matrix": _confusion,
    "ROC of malignancy": _roc,
    "Reliability, classes weighted equally": _reliability,
    "Training": _training,
}


def _mistakes(evaluation: Evaluation, bundle: Bundle) -> list[dict[str, str]]:
    """Malignant lesions that were not referred come first, then the most confident wrong labels."""
    ranked = []
    for index, (truth, sick, result) in enumerate(
        zip(evaluation.truth, evaluation.sick, evaluation.results, strict=True)
    ):
        missed = bool(sick and not result.refer)
        if missed or (truth >= 0 and result.label != bundle.classes[truth]):
            ranked.append((missed, result.probabilities[result.label or ""], index))
    mistakes = []
    for missed, confidence, index in sorted(ranked, reverse=True)[:MISTAKES]:
        sample, result, file = evaluation.samples[index], evaluation.results[index], io.BytesIO()
        Image.fromarray(load(sample.path, bundle.input_size).pixels).save(file, "JPEG", quality=85)
        mistakes.append({
            "source": _embedded(file, "jpeg"),
            "name": sample.path.name,
            "caption": f"{sample.label}, labelled {result.label} ({percent(confidence)})",
            "note": "Malignant, not referred" if missed else "",
        })  # fmt: skip
    return mistakes
