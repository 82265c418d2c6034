"""Several bundles on the same pictures, ranked by a weighted score of quality and cost."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from skinedge import Classifier
from skinedge.errors import SkinedgeError

from ..data import seen
from ..data.dataset import Findings, Sample
from ..data.diagnoses import code_of
from .evaluate import evaluate


def rank(
    samples: list[Sample], findings: Findings, classifiers: Sequence[Classifier], cost_weight: float
) -> dict[str, Any]:
    """Only pictures that none of them saw take part."""
    if len({frozenset(map(code_of, classifier.bundle.classes)) for classifier in classifiers}) > 1:
        listed = "; ".join(f"{c.bundle.folder} has {', '.join(c.bundle.classes)}" for c in classifiers)
        raise SkinedgeError(f"bundles with different classes cannot be ranked: {listed}")
    for classifier in classifiers:
        samples = seen.unseen(samples, classifier.bundle, findings)
    if not samples:
        raise SkinedgeError("\n".join(["no picture is left that none of the bundles saw", *findings.lines()]))
    entries = []
    for classifier in classifiers:
        summary = evaluate(samples, Findings(), classifier).summary
        chosen = summary["votes"].get(summary["vote"], {})
        measures = [chosen[key]["value"] for key in ("balanced_accuracy", "malignancy_auc") if chosen]
        # A refused picture counts as a wrong answer, so that refusing the hard ones gains nothing.
        quality = fmean([x for x in measures if x is not None] or [0]) * (1 - summary["refused"]["value"])
        entries.append({
            "bundle": str(classifier.bundle.folder),
            "quality": round(quality, 4),
            "megabytes": round(sum(sessions.bytes for sessions in classifier.sessions) / 1e6, 2),
            "ms": summary["latency_ms"]["median"],
            "evaluation": summary,
        })  # fmt: skip
    for entry in entries:
        economy = fmean(min(other[key] for other in entries) / entry[key] for key in ("megabytes", "ms"))
        entry["economy"] = round(economy, 4)
        entry["score"] = round((1 - cost_weight) * entry["quality"] + cost_weight * economy, 4)
    return {
        "pictures": entries[0]["evaluation"]["pictures"],
        "cost_weight": cost_weight,
        "findings": [*findings.lines(), *entries[0]["evaluation"]["findings"]],
        "ranking": sorted(entries, key=lambda entry: -entry["score"]),
    }
