"""`skinedge evaluate`: classify labelled pictures that the model never saw, and sum up."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from skinedge import Classifier, Result
from skinedge.errors import PictureError, SkinedgeError
from skinedge.picture import load
from skinedge.vote import RULES, vote

from ..data import seen
from ..data.dataset import Findings, Sample
from ..data.diagnoses import COARSE, KNOWN, code_of, is_malignant
from ..data.store import load_mask
from . import metrics

SUBGROUPS = ("sex", "age", "site", "skin_type", "confirmed_by")


@dataclass(frozen=True)
class Evaluation:
    """`summary` is the JSON output. The rest is of the pictures that got a label, in one order."""

    summary: dict[str, Any]
    samples: list[Sample]
    results: list[Result]
    truth: np.ndarray
    """The index of each picture's class, or -1 where only its malignancy can be compared."""
    sick: np.ndarray


def evaluate(samples: list[Sample], findings: Findings, classifier: Classifier) -> Evaluation:
    bundle = classifier.bundle
    codes = [code_of(label) for label in bundle.classes]
    malignant = [label in bundle.malignant for label in bundle.classes]
    if set(codes) == set(COARSE):
        samples = [
            replace(s, label=COARSE[is_malignant(s.label)]) if code_of(s.label) in KNOWN else s
            for s in samples
        ]
    unseen = seen.unseen(samples, bundle, findings)
    comparable = []
    for sample in unseen:
        if code_of(sample.label) in codes or code_of(sample.label) in KNOWN:
            comparable.append(sample)
        else:
            findings.add(f"Left out, of the class {sample.label}, which the model lacks", sample.path)
    results = classifier.classify_many(sample.path for sample in comparable)
    read = []
    for sample, result in zip(
        comparable, tqdm(results, "Classifying", len(comparable), leave=False, disable=None), strict=True
    ):
        if result.status == "error":
            findings.add("Left out, unreadable", f"{sample.path} ({result.reason})")
        else:
            read.append((sample, result))
    if not read:
        raise SkinedgeError("\n".join(["no picture is left to evaluate", *findings.lines()]))

    truth = np.array([codes.index(code) if (code := code_of(s.label)) in codes else -1 for s, _ in read])
    sick = np.array(
        [malignant[c] if c >= 0 else is_malignant(s.label) for c, (s, _) in zip(truth, read, strict=True)]
    )
    for index in np.flatnonzero(truth < 0):
        sample = read[index][0]
        findings.add(f"Scored on referral only, as the model lacks the class {sample.label}", sample.path)
    ok = np.array([result.status == "ok" for _, result in read])
    counts = metrics.resample(np.array([sample.group for sample, _ in read]))
    evaluation = Evaluation(
        {
            "pictures": len(read),
            "lesions": len({sample.group for sample, _ in read}),
            "classes": bundle.classes,
            "vote": classifier.vote,
            "in_training": len(samples) - len(unseen),
            "refused": metrics.estimate(metrics.share(counts, ~ok, np.ones_like(ok))),
            "refused_malignant": metrics.estimate(metrics.share(counts, ~ok, sick)),
            "refusals": dict(Counter(result.reason for _, result in read if result.reason)),
            "latency_ms": _latency([result.timing_ms["total"] for _, result in read]),
            "votes": {},
            "members": {},
        },
        [sample for sample, result in read if result.status == "ok"],
        [result for _, result in read if result.status == "ok"],
        truth[ok],
        sick[ok],
    )
    if ok.any():
        evaluation.summary.update(_scores(evaluation, classifier, counts[:, ok]))
    evaluation.summary["subgroups"] = _subgroups(read, truth, sick, counts, bundle.classes)
    evaluation.summary["dice"] = _dice([sample for sample, _ in read], counts, classifier, findings)
    evaluation.summary["findings"] = list(findings.lines())
    return evaluation


def _dice(
    samples: list[Sample], counts: np.ndarray, classifier: Classifier, findings: Findings
) -> dict[str, Any] | None:
    """The segmenter's mean Dice, on every picture that has a mask, refused or not."""
    if not (any(sample.mask for sample in samples) and classifier.segmenter):
        return None
    scores = np.full(len(samples), np.nan)
    for index, sample in enumerate(tqdm(samples, "Outlining", leave=False, disable=None)):
        if sample.mask:
            try:
                picture = load(sample.path, classifier.bundle.input_size)
                mask = load_mask(sample.mask, picture) > 127
            except PictureError as error:
                findings.add("Masks left out, unreadable", f"{sample.mask} ({error})")
            else:
                scores[index] = metrics.dice(classifier.segmenter.run(picture.pixels).scores > 0.5, mask)
    known = np.isfinite(scores)
    mean = metrics.ratio(counts @ np.nan_to_num(scores), counts @ known)
    return {"pictures": int(known.sum()), **metrics.estimate(mean)}


def _scores(evaluation: Evaluation, classifier: Classifier, counts: np.ndarray) -> dict[str, Any]:
    """Every rule and every member alone, by the runner's own vote on the members' probabilities."""
    bundle, members, results = classifier.bundle, classifier.members, evaluation.results
    probabilities = np.array(
        [[list(m.probabilities.values()) for m in r.members] for r in results], np.float32
    )
    known = evaluation.truth >= 0

    def scored(chosen: list[int], rule: str) -> dict[str, Any]:
        decision = vote(probabilities[:, chosen], bundle.voters([members[index] for index in chosen]), rule)
        labels, pool = decision.scores.argmax(axis=1)[known], decision.probabilities[known]
        return {
            **metrics.classification(counts[:, known], evaluation.truth[known], labels, pool, bundle.classes),
            **metrics.referral(counts, evaluation.sick, decision.malignancy, decision.refer),
            "latency_ms": _latency([sum(result.members[index].ms for index in chosen) for result in results]),
        }

    return {
        "votes": {rule: scored(list(range(len(members))), rule) for rule in RULES},
        "members": {member.name: scored([index], "soft") for index, member in enumerate(members)},
    }


def _subgroups(
    read: list[tuple[Sample, Result]],
    truth: np.ndarray,
    sick: np.ndarray,
    counts: np.ndarray,
    classes: list[str],
) -> dict[str, dict[str, Any]]:
    ok = np.array([result.status == "ok" for _, result in read])
    right = np.array([c >= 0 and r.label == classes[c] for c, (_, r) in zip(truth, read, strict=True)])
    refer = np.array([bool(result.refer) for _, result in read])
    malignancy = np.array([result.malignancy or 0 for _, result in read])
    subgroups: dict[str, dict[str, Any]] = defaultdict(dict)
    for field in SUBGROUPS:
        values = np.array([_subgroup(field, sample.fields.get(field, "")) for sample, _ in read])
        for value in sorted(set(values.tolist()) - {""}):
            inside = values == value
            judged = inside & ok
            recalls = np.column_stack(
                [metrics.share(counts, right, judged & (truth == c)) for c in range(len(classes))]
            )
            balanced = metrics.ratio(np.nansum(recalls, axis=1), np.isfinite(recalls).sum(axis=1))
            subgroups[field][value] = {
                "pictures": int(inside.sum()),
                "refused": metrics.estimate(metrics.share(counts, ~ok, inside)),
                "accuracy": metrics.estimate(metrics.share(counts, right, judged & (truth >= 0))),
                "balanced_accuracy": metrics.estimate(balanced),
                **metrics.referral(counts[:, judged], sick[judged], malignancy[judged], refer[judged]),
            }
    return dict(subgroups)


def _subgroup(field: str, value: str) -> str:
    if field != "age":
        return value
    try:
        start = int(float(value.replace(",", ".")) // 20 * 20)
    except (ValueError, OverflowError):
        return value
    return f"{start}-{start + 19}" if start < 80 else "80+"


def _latency(times: list[float]) -> dict[str, float]:
    median, p90 = np.quantile(times, [0.5, 0.9]).round(2).tolist()
    return {"median": median, "p90": p90}
