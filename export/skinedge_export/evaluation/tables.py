"""An evaluation's summary as titled tables, for the terminal and for the HTML report."""

from collections.abc import Iterator
from typing import Any

from .metrics import Estimate

_WORDS = {"auc": "AUC", "f1": "F1", "malignancy_auc": "malignancy AUC"}
_MEASURES = (
    "balanced_accuracy", "accuracy", "precision", "recall", "specificity", "f1", "geometric_mean", "auc",
    "calibration_error", "malignancy_auc", "referral_sensitivity", "referral_specificity",
)  # fmt: skip
_BY_SUBGROUP = (
    "refused",
    "balanced_accuracy",
    "malignancy_auc",
    "referral_sensitivity",
    "referral_specificity",
)
Table = tuple[str, list[list[str]]]


def _heading(key: str) -> str:
    return _WORDS.get(key, key.replace("_", " "))


def _cell(estimate: Estimate) -> str:
    return "-" if estimate["value"] is None else "{value:.3f} ({low:.2f}-{high:.2f})".format(**estimate)


def introduction(summary: dict[str, Any]) -> list[str]:
    return [
        f"{summary['pictures']:,} pictures of {summary['lesions']:,} lesions or patients. "
        "In brackets: 95% intervals, from resampling those.",
        f"Refused by the gate: {_cell(summary['refused'])} of all, {_cell(summary['refused_malignant'])} "
        "of the malignant. The measures are of the other pictures.",
        *(f"Refused ({count:,}): {reason}" for reason, count in summary["refusals"].items()),
        f"A whole picture took {summary['latency_ms']['median']} ms (median), with all threads busy.",
        *summary["findings"],
    ]


def tables(summary: dict[str, Any]) -> Iterator[Table]:
    if not summary["votes"]:
        return
    for title, columns in (("Vote rules", summary["votes"]), ("Members", summary["members"])):
        rows = [[_heading(key), *(_cell(column[key]) for column in columns.values())] for key in _MEASURES]
        times = [
            "inference, median ms",
            *(str(column["latency_ms"]["median"]) for column in columns.values()),
        ]
        yield title, [["", *columns], *rows, times]
    chosen = summary["votes"][summary["vote"]]
    rows = [
        [label, f"{sum(counts):,}", *map(_cell, measures.values())]
        for (label, measures), counts in zip(chosen["classes"].items(), chosen["confusion"], strict=True)
    ]
    headings = map(_heading, chosen["classes"][summary["classes"][0]])
    yield f"Classes, {summary['vote']} vote", [["", "pictures", *headings], *rows]
    for field, groups in summary["subgroups"].items():
        rows = [
            [name, f"{group['pictures']:,}", *(_cell(group[key]) for key in _BY_SUBGROUP)]
            for name, group in groups.items()
        ]
        yield f"By {_heading(field)}", [["", "pictures", *map(_heading, _BY_SUBGROUP)], *rows]
