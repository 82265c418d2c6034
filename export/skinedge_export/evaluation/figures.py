"""The figures of one set of cases: all pictures, a subgroup, or their lesions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skinedge import Classifier
from skinedge.bundle import Bundle
from skinedge.vote import RULES, vote

from ..data.diagnoses import code_of
from . import metrics
from .cases import Case, by_lesion

THRESHOLDS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


class Answers:
    """The accepted cases as arrays, with a row for each."""

    def __init__(self, cases: Sequence[Case], bundle: Bundle) -> None:
        self.cases, self.classes = [case for case in cases if case.accepted], bundle.classes
        samples, self.results = [c.sample for c in self.cases], [c.result for c in self.cases]
        self.groups = np.array([sample.group for sample in samples], str)
        self.truth = np.array([case.truth for case in self.cases], int)
        self.known = self.truth >= 0
        self.malignant = np.array([sample.malignant is True for sample in samples], bool)
        self.benign = np.array([sample.malignant is False for sample in samples], bool)
        self.melanoma = np.array(list(map(_is_melanoma, self.cases)), bool)
        self.labels = np.array([case.label for case in self.cases], int)
        self.malignancy = np.array([result.malignancy for result in self.results], float)
        self.refer = np.array([result.refer for result in self.results], bool)
        self.modalities = np.array([bundle.modality_index(r.modality) for r in self.results], int)
        self.scored_as = np.array([c.scored_as for c in self.cases], int).reshape(-1, len(self.classes))

    def probabilities(self, given: np.ndarray | None = None) -> np.ndarray:
        """(N, C): the results' probabilities, or those given, summed over classes that count as one."""
        own = np.reshape([list(r.probabilities.values()) for r in self.results], self.scored_as.shape)
        summed = np.zeros(own.shape)
        np.add.at(summed, (np.arange(len(own))[:, None], self.scored_as), own if given is None else given)
        return summed

    def referral(self, refer: np.ndarray) -> dict[str, metrics.Estimate]:
        return {
            "referral_sensitivity": metrics.sensitivity(self.malignant, refer, self.groups),
            "melanoma_sensitivity": metrics.sensitivity(self.melanoma, refer, self.groups),
            "referral_specificity": metrics.specificity(~self.benign, refer, self.groups),
        }

    def auc(self, malignancy: np.ndarray) -> metrics.Estimate:
        stated = self.malignant | self.benign
        return metrics.auc(self.malignant[stated], malignancy[stated], self.groups[stated])


def figures(cases: Sequence[Case], classifier: Classifier) -> dict[str, Any]:
    """By picture, with the same by lesion under `by_lesion`."""
    bundle, lesions = classifier.bundle, by_lesion(cases, classifier)
    told = [case for case in cases if case.accepted and case.sample.modality and case.result.modality]
    return {
        "pictures": len(cases),
        **_figures(cases, bundle),
        "right_modality": _share([case.sample.modality == case.result.modality for case in told], told),
        "by_lesion": {"lesions": len(lesions), **_figures(lesions, bundle)},
    }


def _figures(cases: Sequence[Case], bundle: Bundle) -> dict[str, Any]:
    answers = Answers(cases, bundle)
    truth, labels, groups = (x[answers.known] for x in (answers.truth, answers.labels, answers.groups))
    recalls = {
        code_of(label): metrics.sensitivity(truth == c, labels == c, groups)
        for c, label in enumerate(bundle.classes)
    }
    return {
        "accepted": _share([case.accepted for case in cases], cases),
        "refused": refused(cases),
        "accuracy": metrics.proportion(truth == labels, groups),
        "balanced_accuracy": metrics.macro_average(recalls.values()),
        "melanoma_recall": recalls.get("mel", _share([], [])),
        "malignancy_auc": answers.auc(answers.malignancy),
        **answers.referral(answers.refer),
        "counts": {
            "malignant": _counts([case for case in cases if case.sample.malignant]),
            "melanoma": _counts(list(filter(_is_melanoma, cases))),
            "benign": _counts([case for case in cases if case.sample.malignant is False]),
        },
    }


def refused(cases: Sequence[Case]) -> metrics.Estimate:
    return _share([not case.accepted for case in cases], cases)


def operating_points(cases: Sequence[Case], bundle: Bundle, prevalence: float | None) -> list[dict[str, Any]]:
    """What `--threshold` would give for accepted cases of one modality.

    The thresholds are fixed, so that none of them is fitted to these pictures.
    """
    answers, in_use = Answers(cases, bundle), cases[0].result.threshold or 0.0
    by_label = np.array([result.label in bundle.malignant for result in answers.results])
    points = []
    for threshold in sorted({in_use, *THRESHOLDS}):
        refer = answers.refer if threshold == in_use else by_label | (answers.malignancy >= threshold)
        points.append({
            "threshold": threshold,
            "in_use": threshold == in_use,
            "missed": int((answers.malignant & ~refer).sum()),
            **answers.referral(refer),
            **predictive_values(answers, refer, prevalence),
        })  # fmt: skip
    return points


def predictive_values(answers: Answers, refer: np.ndarray, prevalence: float | None) -> dict[str, Any]:
    """At `prevalence`, or else as counted among the answers."""
    if prevalence is not None:
        rates = answers.referral(refer)
        return metrics.predictive_values(
            rates["referral_sensitivity"], rates["referral_specificity"], prevalence
        )
    stated = answers.malignant | answers.benign
    return {
        "ppv": metrics.sensitivity(stated & refer, answers.malignant, answers.groups),
        "npv": metrics.sensitivity(stated & ~refer, answers.benign, answers.groups),
    }


def voters(answers: Answers, classifier: Classifier) -> dict[str, dict[str, Any]]:
    """The figures of every vote rule and of every member alone, by the runner's own vote."""
    bundle, members, results, known = classifier.bundle, classifier.members, answers.results, answers.known
    everyone = list(range(len(members)))

    def scored(
        chosen: list[int], labels: np.ndarray, pool: np.ndarray, malignancy: np.ndarray, refer: np.ndarray
    ) -> dict[str, Any]:
        times = [sum(m.ms for index, m in enumerate(result.members) if index in chosen) for result in results]
        return {
            **metrics.classification(
                answers.truth[known], labels[known], pool[known], answers.groups[known], bundle.classes
            ),
            "malignancy_auc": answers.auc(malignancy),
            **answers.referral(refer),
            "latency_ms": latency(times),
        }

    if not results:
        return {"votes": {}, "members": {}}
    given = scored(everyone, answers.labels, answers.probabilities(), answers.malignancy, answers.refer)
    if any(len(result.members) < len(members) for result in results):  # After an early exit.
        return {"votes": {classifier.vote: given}, "members": {}}
    shares = np.array([[list(m.probabilities.values()) for m in r.members] for r in results], np.float32)

    def voted(chosen: list[int], rule: str) -> dict[str, Any]:
        labels, pool = np.zeros_like(answers.labels), np.zeros(answers.scored_as.shape)
        malignancy, refer = np.zeros_like(answers.malignancy), np.zeros_like(answers.refer)
        for modality in set(answers.modalities.tolist()):
            rows = np.flatnonzero(answers.modalities == modality)
            fitted, applied = (
                bundle.voters([members[i] for i in chosen], modality),
                results[rows[0]].threshold,
            )
            if applied is not None and applied != bundle.voters(members, modality).threshold:  # The user's.
                fitted = fitted._replace(threshold=applied)
            decision = vote(shares[rows][:, chosen], fitted, rule)
            labels[rows], pool[rows] = (
                answers.scored_as[rows, decision.scores.argmax(1)],
                decision.probabilities,
            )
            malignancy[rows], refer[rows] = decision.malignancy, decision.refer
        return scored(chosen, labels, answers.probabilities(pool), malignancy, refer)

    return {
        "votes": {rule: given if rule == classifier.vote else voted(everyone, rule) for rule in RULES},
        "members": {
            member.name: voted([index], "soft")
            for index, member in enumerate(members)
            if all(member.name in modality.thresholds for modality in bundle.modalities)
        },
    }


def latency(times: Sequence[float]) -> dict[str, float]:
    median, p90 = np.quantile(times, [0.5, 0.9]).round(2).tolist()
    return {"median": median, "p90": p90}


def _is_melanoma(case: Case) -> bool:
    return code_of(case.sample.label) == "mel"


def _share(hits: list[bool], cases: Sequence[Case]) -> metrics.Estimate:
    return metrics.proportion(np.array(hits), np.array([case.sample.group for case in cases]))


def _counts(cases: Sequence[Case]) -> dict[str, int]:
    said = [case.result.refer if case.accepted else None for case in cases]
    return {"referred": said.count(True), "not_referred": said.count(False), "refused": said.count(None)}
