"""An evaluation's summary as titled tables, for the terminal and for the HTML report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..data.diagnoses import name_of
from .metrics import Estimate

_WORDS = {
    "auc": "AUC",
    "f1": "F1",
    "malignancy_auc": "malignancy AUC",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}
_NO_SHARES = ("auc", "f1", "malignancy_auc", "calibration_error", "geometric_mean")
_REFERRAL = ("referral_sensitivity", "melanoma_sensitivity", "referral_specificity")
_FIGURES = (
    "accepted",
    *_REFERRAL,
    "malignancy_auc",
    "balanced_accuracy",
    "melanoma_recall",
    "right_modality",
)
_OF_VOTERS = (
    "balanced_accuracy", "accuracy", "precision", "recall", "specificity", "f1", "geometric_mean", "auc",
    "calibration_error", "malignancy_auc", *_REFERRAL,
)  # fmt: skip
HEADLINE = ("balanced_accuracy", "accuracy", "malignancy_auc", "referral_sensitivity", "referral_specificity")


class Measure(NamedTuple):
    estimate: Estimate
    share: bool
    """Whether it can be read as a percentage."""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str | Measure]]
    note: str = ""


def heading(key: str) -> str:
    return _WORDS.get(key, key.replace("_", " "))


def referral(summary: dict[str, Any]) -> Iterator[Table]:
    overall = summary["overall"]
    units = {"pictures": overall} | ({"lesions": overall["by_lesion"]} if _has_views(overall) else {})
    for unit, figures in units.items():
        counts = {kind: figures["counts"][kind] for kind in ("malignant", "benign")}
        rows: list[list[str | Measure]] = [
            [kind, *(f"{n:,}" for n in (*own.values(), sum(own.values())))] for kind, own in counts.items()
        ]
        title = f"Referrals against the diagnosis, in {unit}"
        yield Table(title, ["diagnosis", "referred", "not referred", "refused", "all"], rows)
    yield _figures(
        "Main figures",
        {f"by {unit[:-1]}": (figures[unit], figures) for unit, figures in units.items()},
        "number",
        "A lesion gets one answer from all its pictures, as with classify --lesion." * (len(units) > 1),
    )
    yield Table(
        "Predictive values",
        ["prevalence of malignant lesions", heading("ppv"), heading("npv")],
        [
            [_prevalence(values), *_measures(values, ("ppv", "npv"))]
            for values in summary["predictive_values"]
            if values["prevalence"] is not None
        ],
        "The shares of the referred that are malignant, and of the others that are benign. They change "
        "with the prevalence, which in a data set is usually far above a clinic's.",
    )


def operating_points(summary: dict[str, Any]) -> Iterator[Table]:
    keys, last = (*_REFERRAL, "ppv", "npv"), summary["predictive_values"][-1]
    at = f"at a prevalence of {last['prevalence'] * 100:g}%" if last["given"] else "among these pictures"
    for modality, points in summary["operating_points"].items():
        yield Table(
            "Operating points" + f" for {modality} pictures" * (modality != "any"),
            ["threshold", "malignant missed", *map(heading, keys)],
            [
                [f"{p['threshold']:.3f}" + " (in use)" * p["in_use"], f"{p['missed']:,}", *_measures(p, keys)]
                for p in points
            ],
            f"Predictive values are {at}. A threshold picked from this table needs a test on other pictures.",
        )


def subgroups(summary: dict[str, Any]) -> Iterator[Table]:
    for name, groups in summary["subgroups"].items():
        words = " and ".join(column.replace("_", " ").strip() for column in name.split(","))
        title = words[0].upper() + words[1:] if words.casefold().endswith(" by") else f"By {words}"
        lacking = summary["pictures"] - sum(group["pictures"] for group in groups.values())
        note = f"Pictures without a value: {lacking:,}." * bool(lacking)
        yield _figures(
            title, {value: (own["pictures"], own) for value, own in groups.items()}, "pictures", note
        )
        if any(map(_has_views, groups.values())):
            lesions = {
                value: (own["by_lesion"]["lesions"], own["by_lesion"]) for value, own in groups.items()
            }
            yield _figures(f"{title}, one answer for each lesion", lesions, "lesions")


def refusals(summary: dict[str, Any]) -> Iterator[Table]:
    if summary["refusals"]:
        rows: list[list[str | Measure]] = [
            [
                _named(label),
                f"{own['pictures']:,}",
                f"{sum(own['reasons'].values()):,}",
                *_measures(own, ["refused"]),
                ", ".join(f"{heading(code)} {count:,}" for code, count in own["reasons"].items()),
            ]
            for label, own in summary["refusals_by_class"].items()
        ]
        yield Table("Refusals by class", ["diagnosis", "pictures", "refused", "share", "reasons"], rows)


def classes(summary: dict[str, Any]) -> Iterator[Table]:
    if chosen := summary["votes"].get(summary["vote"]):
        keys = ("recall", "precision", "specificity", "f1", "auc")
        rows: list[list[str | Measure]] = [
            [_named(label), f"{sum(counts):,}", *_measures(own, keys)]
            for (label, own), counts in zip(chosen["classes"].items(), chosen["confusion"], strict=True)
            if sum(counts)
        ]
        yield Table("Labels by class", ["diagnosis", "pictures", *map(heading, keys)], rows)


def voters(summary: dict[str, Any]) -> Iterator[Table]:
    for title, columns in (("Vote rules", summary["votes"]), ("Members", summary["members"])):
        rows: list[list[str | Measure]] = [
            [heading(key), *(_measures(column, [key])[0] for column in columns.values())]
            for key in _OF_VOTERS
        ]
        rows.append(["inference, median ms", *(str(own["latency_ms"]["median"]) for own in columns.values())])
        note = f"All other figures are of the {summary['vote']} vote." * (title == "Vote rules")
        yield Table(title, ["", *columns], rows if columns else [], note)


SECTIONS = {
    "Referral": referral,
    "Other thresholds": operating_points,
    "Subgroups": subgroups,
    "Refusals": refusals,
    "Labels": classes,
    "The model's parts": voters,
}


def sections(summary: dict[str, Any]) -> dict[str, list[Table]]:
    return {title: [table for table in make(summary) if table.rows] for title, make in SECTIONS.items()}


def ranking(ranked: dict[str, Any]) -> Table:
    keys = ("refused", *(key for key in HEADLINE if key != "accuracy"))
    rows: list[list[str | Measure]] = [
        [
            entry["bundle"],
            *(f"{entry[key]:.3f}" for key in ("score", "quality", "economy")),
            *(f"{entry[key]:.1f}" for key in ("megabytes", "ms")),
            *_measures(entry["evaluation"]["overall"], keys),
        ]
        for entry in ranked["ranking"]
    ]
    title = f"Ranking, on {ranked['pictures']:,} pictures that none of the bundles saw"
    return Table(title, ["", "score", "quality", "economy", "MB", "ms", *map(heading, keys)], rows)


def _figures(
    title: str, groups: Mapping[str, tuple[int, dict[str, Any]]], unit: str, note: str = ""
) -> Table:
    """A row for each group, without the measures that none of them has."""
    keys = [
        key
        for key in _FIGURES
        if any(own.get(key, {}).get("value") is not None for _, own in groups.values())
    ]
    rows: list[list[str | Measure]] = [
        [name, f"{count:,}", *_measures(own, keys)] for name, (count, own) in groups.items()
    ]
    return Table(title, ["", unit, *map(heading, keys)], rows, note)


def _measures(figures: Mapping[str, Any], keys: Iterable[str]) -> Sequence[str | Measure]:
    return [
        "-" if figures.get(key, {}).get("value") is None else Measure(figures[key], key not in _NO_SHARES)
        for key in keys
    ]


def _has_views(figures: dict[str, Any]) -> bool:
    return figures["by_lesion"]["lesions"] < figures["pictures"]


def _named(label: str) -> str:
    return label if name_of(label).casefold() == label.casefold() else f"{name_of(label)} ({label})"


def _prevalence(values: dict[str, Any]) -> str:
    share = values["prevalence"]
    return f"{share * 100:g}%, as given" if values["given"] else f"{share:.1%}, as in these pictures"
