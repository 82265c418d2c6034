"""The report's charts. Each draws on its axes, and tells whether it had anything to show."""

import json

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from skinedge.bundle import Bundle

from . import metrics
from .figures import Answers


def roc(axes: Axes, answers: Answers, bundle: Bundle) -> bool:
    for index, modality in enumerate(bundle.modalities):
        own = (answers.modalities == index) & (answers.malignant | answers.benign)
        malignant, refer = answers.malignant[own], answers.refer[own]
        if len(set(malignant)) == 2:
            curve = roc_curve(malignant, answers.malignancy[own])[:2]
            (line,) = axes.plot(*curve, label=f"{modality.name or 'all'} pictures", clip_on=False)
            axes.plot(
                refer[~malignant].mean(), refer[malignant].mean(), "o", color=line.get_color(), clip_on=False
            )
    axes.set(xlabel="1 - specificity (a dot marks the threshold in use)", ylabel="sensitivity")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return bool(axes.lines and axes.legend(loc="lower right", frameon=False))


def confusion(axes: Axes, answers: Answers, bundle: Bundle) -> bool:
    counts = np.zeros((len(bundle.classes),) * 2, int)
    np.add.at(counts, (answers.truth[answers.known], answers.labels[answers.known]), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "w" if shares[row, column] > 0.55 else "k"
        axes.text(column, row, count, ha="center", va="center", color=colour)
    axes.set_xticks(range(len(counts)), bundle.classes, rotation=45)
    axes.set_yticks(range(len(counts)), bundle.classes)
    axes.set(xlabel="label given", ylabel="diagnosis")
    return bool(counts.any())


def reliability(axes: Axes, answers: Answers, bundle: Bundle) -> bool:
    truth, pool = answers.truth[answers.known], answers.probabilities()[answers.known]
    if not len(truth):
        return False
    weight, confidence, correct = (x[0] for x in metrics.reliability(np.ones((1, len(truth))), truth, pool))
    x, y = (values[weight > 0] / weight[weight > 0] for values in (confidence, correct))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(x, y, linewidth=1)
    axes.scatter(x, y, 400 * weight[weight > 0])
    axes.set(xlabel="top probability (a dot's area is its share of the pictures)", ylabel="share right")
    return True


def training(axes: Axes, answers: Answers, bundle: Bundle) -> bool:
    curves = json.loads(bundle.records["curves.json"].read()) if "curves.json" in bundle.records else {}
    for member in bundle.members:
        if points := curves.get(member.name):
            epochs = [point["epoch"] for point in points]
            (line,) = axes.plot(epochs, [point["loss"] for point in points], label=member.name)
            axes.plot(
                epochs, [p.get("validation_loss", np.nan) for p in points], "--", color=line.get_color()
            )
    axes.set(xlabel="epoch", ylabel="loss (dashed: validation, classes weighted equally)")
    return bool(axes.lines and axes.legend(frameon=False))


BY_SECTION = {
    "Other thresholds": {"ROC curve of the malignancy score": roc},
    "Labels": {"Confusion matrix": confusion, "Calibration, classes weighted equally": reliability},
    "The model's parts": {"Training": training},
}
