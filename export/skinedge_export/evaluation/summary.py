"""Classifying samples and summing up, for the command, for cross-validation and for a bundle's manifest."""

import datetime
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from skinedge import Classifier
from skinedge.bundle import Bundle, shipped
from skinedge.errors import PictureError, SkinedgeError
from skinedge.manifest import Figures, Quality
from skinedge.picture import load

from ..data.samples import Findings, Sample
from ..data.store import load_mask
from . import metrics
from .cases import Case, classified
from .figures import Answers, figures, latency, operating_points, predictive_values, refused, voters
from .subgroups import chosen, divided


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    """The JSON output."""
    cases: list[Case]
    """One for each sample, also for those that no figure counts."""


def measure(
    samples: Sequence[Sample],
    classifier: Classifier,
    findings: Findings | None = None,
    *,
    by: Sequence[str] = (),
    prevalence: float | None = None,
    merge_scc: bool = False,
    in_training: int = 0,
) -> Evaluation:
    """Evaluate on these samples. It is for the caller to leave out, and count, those that the model saw."""
    bundle, findings, tables = classifier.bundle, findings or Findings(), chosen(by, samples)
    everything = classified(samples, classifier, findings, merge_scc)
    cases = [case for case in everything if case.scorable]
    if not cases:
        raise SkinedgeError("\n".join(["no picture is left to evaluate", *findings.lines()]))
    answers, overall = Answers(cases, bundle), figures(cases, classifier)
    by_modality = _by_modality(answers, classifier)
    summary = {
        "model": _model(classifier, answers),
        "data": sorted({case.sample.source for case in cases}),
        "date": datetime.date.today().isoformat(),
        "thresholds": {name: own[0].result.threshold for name, own in by_modality.items()},
        "pictures": len(cases),
        "lesions": len({case.sample.group for case in cases}),
        "classes": bundle.classes,
        "malignant": sorted({case.sample.label for case in cases if case.sample.malignant}),
        "vote": classifier.vote,
        "in_training": in_training,
        "overall": overall,
        "predictive_values": _predictive_values(answers, prevalence),
        "operating_points": {n: operating_points(own, bundle, prevalence) for n, own in by_modality.items()},
        "refused": overall["refused"],
        "refused_malignant": refused([case for case in cases if case.sample.malignant]),
        "refusals": dict(Counter(case.result.reason for case in cases if not case.accepted)),
        "refusals_by_class": _refusals_by_class(cases),
        "latency_ms": latency([case.result.timing_ms["total"] for case in cases]),
        **voters(answers, classifier),
        "subgroups": {
            name: {value: figures(own, classifier) for value, own in divided(cases, columns).items()}
            for name, columns in tables.items()
        },
        "dice": _dice([case.sample for case in cases], classifier, findings),
    }
    return Evaluation(summary | {"findings": list(findings.lines())}, everything)


def quality(bundle: str | os.PathLike[str], samples: Sequence[Sample]) -> Quality | None:
    """A manifest's `quality`: the figures that `skinedge evaluate` gives for these test samples."""
    backend = "cpu" if "tflite" in Bundle(bundle).gate.files else "onnx"
    with Classifier(bundle, backend) as classifier:
        cases = [case for case in classified(samples, classifier, Findings()) if case.scorable]
    if not cases:
        return None
    by_source = defaultdict(list)
    for case in cases:
        by_source[", ".join(filter(None, [case.sample.source, case.sample.modality]))].append(case)
    members = voters(Answers(cases, classifier.bundle), classifier)["members"]
    return Quality(
        **_headline(figures(cases, classifier)),
        members={n: x for n, own in members.items() if (x := own["balanced_accuracy"]["value"]) is not None},
        sources={n: Figures(**_headline(figures(by_source[n], classifier))) for n in sorted(by_source)},
    )


def _headline(measured: Mapping[str, Any]) -> dict[str, Any]:
    keys = {
        "balanced_accuracy": "balanced_accuracy",
        "melanoma_recall": "melanoma_recall",
        "auc": "malignancy_auc",
        "sensitivity": "referral_sensitivity",
        "specificity": "referral_specificity",
    }
    return {"test_pictures": measured["pictures"], **{n: measured[key]["value"] for n, key in keys.items()}}


def _model(classifier: Classifier, answers: Answers) -> dict[str, Any]:
    """The id does not tell how the bundle was run, so `changes` does."""
    bundle, members = classifier.bundle, classifier.members
    changes = {
        "gate switched off": not classifier.gate,
        f"{classifier.vote} vote": classifier.vote != bundle.vote,
        f"only {', '.join(member.name for member in members)}": len(members) < len(bundle.members),
        "early exit": any(len(result.members) < len(members) for result in answers.results),
    }
    return {
        "id": bundle.model,
        "name": "the shipped model" if bundle.folder == shipped("bundle") else bundle.folder.resolve().name,
        "changes": [change for change, made in changes.items() if made],
    }


def _by_modality(answers: Answers, classifier: Classifier) -> dict[str, list[Case]]:
    """By whose threshold was applied, which is the gate's choice and not the table's."""
    modalities = classifier.bundle.modalities
    return {
        modalities[index].name or "any": [
            answers.cases[i] for i in np.flatnonzero(answers.modalities == index)
        ]
        for index in np.unique(answers.modalities)
    }


def _predictive_values(answers: Answers, prevalence: float | None) -> list[dict[str, Any]]:
    """In this data, and then at the user's prevalence."""
    stated = answers.malignant[answers.malignant | answers.benign]
    own = metrics.proportion(stated)["value"]
    return [
        {"prevalence": at or own, "given": bool(at), **predictive_values(answers, answers.refer, at)}
        for at in dict.fromkeys([None, prevalence])
    ]


def _refusals_by_class(cases: Sequence[Case]) -> dict[str, dict[str, Any]]:
    by_class = defaultdict(list)
    for case in cases:
        by_class[case.sample.label].append(case)
    return {
        label: {
            "pictures": len(own),
            "refused": refused(own),
            "reasons": dict(Counter(case.result.reason_code for case in own if not case.accepted)),
        }
        for label, own in sorted(by_class.items())
    }


def _dice(samples: list[Sample], classifier: Classifier, findings: Findings) -> dict[str, Any] | None:
    """The segmenter's mean Dice, on every picture that has a mask, refused or not."""
    masked = [(sample, sample.mask) for sample in samples if sample.mask]
    if not (masked and classifier.segmenter):
        return None
    scores, groups = [], []
    for sample, path in tqdm(masked, "Outlining", leave=False, disable=None):
        try:
            picture = load(sample.path, classifier.bundle.input_size)
            mask = load_mask(path, picture) > 127
        except PictureError as error:
            findings.add("Masks left out, unreadable", f"{path} ({error})")
        else:
            scores.append(metrics.dice(classifier.segmenter.run(picture.pixels).scores > 0.5, mask))
            groups.append(sample.group)
    return {"pictures": len(scores), **metrics.mean(np.array(scores), np.array(groups))}
