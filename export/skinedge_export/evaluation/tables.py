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
HEADLINE = ("balanced_accuracy", "accuracy", "malignancy_auc", "referral_sensitivity", "referral_specificity")
Table = tuple[str, list[list[str]]]


def heading(key: str) -> str:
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
        *(
            f"Outlines: mean Dice {_cell(dice)}, on {dice['pictures']:,} pictures with a mask."
            for dice in filter(None, [summary["dice"]])
        ),
        *summary["findings"],
    ]


def tables(summary: dict[str, Any]) -> Iterator[Table]:
    if not summary["votes"]:
        return
    for title, columns in (("Vote rules", summary["votes"]), ("Members", summary["members"])):
        rows = [[heading(key), *(_cell(column[key]) for column in columns.values())] for key in _MEASURES]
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
    titles = map(heading, chosen["classes"][summary["classes"][0]])
    yield f"Classes, {summary['vote']} vote", [["", "pictures", *titles], *rows]
    for field, groups in summary["subgroups"].items():
        rows = [
            [name, f"{group['pictures']:,}", *(_cell(group[key]) for key in _BY_SUBGROUP)]
            for name, group in groups.items()
        ]
        yield f"By {heading(field)}", [["", "pictures", *map(heading, _BY_SUBGROUP)], *rows]


def ranking(ranked: dict[str, Any]) -> list[list[str]]:
    rows = [["", "score", "quality", "economy", "MB", "ms", "refused", *map(heading, HEADLINE[:3])]]
    for entry in ranked["ranking"]:
        summary = entry["evaluation"]
        chosen = summary["votes"].get(summary["vote"])
        rows.append([
            entry["bundle"],
            *(f"{entry[key]:.3f}" for key in ("score", "quality", "economy")),
            *(f"{entry[key]:.1f}" for key in ("megabytes", "ms")),
            f"{summary['refused']['value']:.3f}",
            *(_cell(chosen[key]) if chosen else "-" for key in HEADLINE[:3]),
        ])  # fmt: skip
    return rows
