"""Several bundles on the same pictures, ranked by a weighted score of quality and cost."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from skinedge import Classifier
from skinedge.errors import SkinedgeError

from ..data import seen
from ..data.diagnoses import code_of
from ..data.samples import Findings, Sample
from .summary import measure

SENSITIVITY_WEIGHT = 0.8  # Against specificity: a missed cancer costs more than a needless referral.


def ranked(
    samples: list[Sample],
    findings: Findings,
    classifiers: Sequence[Classifier],
    cost_weight: float,
    by: Sequence[str] = (),
    prevalence: float | None = None,
) -> dict[str, Any]:
    """Only pictures that none of them saw take part."""
    classes = {frozenset(map(code_of, classifier.bundle.classes)) for classifier in classifiers}
    if len({own - {"scc"} if "akiec" in own else own for own in classes}) > 1:
        listed = "; ".join(f"{c.bundle.folder} has {', '.join(c.bundle.classes)}" for c in classifiers)
        raise SkinedgeError(f"bundles with different classes cannot be ranked: {listed}")
    for classifier in classifiers:
        samples = seen.unseen(samples, classifier.bundle, findings)
    if not samples:
        raise SkinedgeError("\n".join(["no picture is left that none of the bundles saw", *findings.lines()]))
    entries, notes = [], list(findings.lines())
    for classifier in classifiers:
        summary = measure(
            samples, classifier, by=by, prevalence=prevalence, merge_scc=len(classes) > 1
        ).summary
        notes += [line for line in summary["findings"] if line not in notes]
        entries.append({
            "bundle": str(classifier.bundle.folder),
            "quality": round(_quality(summary["overall"]), 4),
            "megabytes": round(sum(sessions.bytes for sessions in classifier.sessions) / 1e6, 4),
            "ms": summary["latency_ms"]["median"],
            "evaluation": summary,
        })  # fmt: skip
    for entry in entries:
        economy = fmean(min(other[key] for other in entries) / entry[key] for key in ("megabytes", "ms"))
        entry["economy"] = round(economy, 4)
        score = (1 - cost_weight) * entry["quality"] + cost_weight * economy
        if fault := _fault(entry["evaluation"]):
            notes.append(f"{entry['bundle']} {fault}, so its score is 0.")
        entry["score"] = 0.0 if fault else round(score, 4)
    return {
        "pictures": entries[0]["evaluation"]["pictures"],
        "cost_weight": cost_weight,
        "findings": notes,
        "ranking": sorted(entries, key=lambda e: (-e["score"], bool(_fault(e["evaluation"])), -_labels(e))),
    }


def _labels(entry: dict[str, Any]) -> float:
    return entry["evaluation"]["overall"]["balanced_accuracy"]["value"] or 0


def _quality(overall: dict[str, Any]) -> float:
    """A refused picture counts as a wrong answer, so that refusing the hard ones gains nothing."""
    measured = [overall[key]["value"] for key in ("balanced_accuracy", "malignancy_auc")]
    known = [value for value in measured if value is not None]
    quality = fmean(known or [1]) * overall["accepted"]["value"]
    for key, weight in (("sensitivity", SENSITIVITY_WEIGHT), ("specificity", 1 - SENSITIVITY_WEIGHT)):
        if (value := overall[f"referral_{key}"]["value"]) is not None:
            quality *= value**weight
    return quality


def _fault(summary: dict[str, Any]) -> str | None:
    """What no size or speed can make up for."""
    overall = summary["overall"]
    if not overall["accepted"]["value"]:
        return "refuses every picture"
    if overall["referral_specificity"]["value"] == 0 or not any(summary["thresholds"].values()):
        return "refers every benign lesion"
    return "refers no malignant lesion" if overall["referral_sensitivity"]["value"] == 0 else None
