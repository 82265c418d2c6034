"""Each labelled picture or lesion beside the model's answer, with their classes matched."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tqdm import tqdm

from skinedge import Classifier, Result
from skinedge.lesion import combine

from ..data.diagnoses import COARSE, code_of
from ..data.samples import Findings, Sample


@dataclass(frozen=True)
class Case:
    sample: Sample
    result: Result
    truth: int
    """The index of the sample's class among the model's, or -1 if the model lacks it."""
    scored_as: tuple[int, ...]
    """For each class of the model, the index of the class that it counts as here."""

    @property
    def accepted(self) -> bool:
        return self.result.status == "ok"

    @property
    def scorable(self) -> bool:
        """Whether the picture could be read, and there is a truth to hold the answer against."""
        return self.result.status != "error" and (self.truth >= 0 or self.sample.malignant is not None)

    @property
    def label(self) -> int:
        """Of an accepted picture: the index of the class that its label counts as."""
        return self.scored_as[list(self.result.probabilities).index(self.result.label or "")]


def classified(
    samples: Sequence[Sample], classifier: Classifier, findings: Findings, merge_scc: bool = False
) -> list[Case]:
    """A case for each sample.

    HAM10000 has no class `scc`, since its `akiec` covers that, and neither has a model trained on it. So
    `scc` counts as `akiec` where the model or the source has only `akiec`, and everywhere with `merge_scc`.
    """
    bundle = classifier.bundle
    codes = [code_of(label) for label in bundle.classes]
    in_source = defaultdict(set)
    for sample in samples:
        in_source[sample.source].add(code_of(sample.label))

    def counted(code: str, source: str) -> str:
        apart = "scc" in codes and ("scc" in in_source[source] or "akiec" not in in_source[source])
        return "akiec" if code == "scc" and "akiec" in codes and (merge_scc or not apart) else code

    scored_as = {source: tuple(codes.index(counted(code, source)) for code in codes) for source in in_source}
    for source, present in in_source.items():
        if counted("scc", source) != "scc" and "scc" in {*codes, *present}:
            whose, lacking = ("data", "a model") if "scc" in present else ("model", "the data set")
            findings.add(
                f"The {whose}'s scc is scored as akiec, since {lacking} has one class for both", source
            )

    cases = []
    results = classifier.classify_many(sample.path for sample in samples)
    progress = tqdm(results, "Classifying", len(samples), leave=False, disable=None)
    for sample, result in zip(samples, progress, strict=True):
        code = counted(code_of(sample.label), sample.source)
        if sample.malignant is None and code in codes and bundle.malignant:
            sample = replace(sample, malignant=bundle.classes[codes.index(code)] in bundle.malignant)
        if set(codes) == set(COARSE) and sample.malignant is not None:
            code = COARSE[sample.malignant]
        cases.append(
            Case(sample, result, codes.index(code) if code in codes else -1, scored_as[sample.source])
        )
        if result.status == "error":
            findings.add("Left out, unreadable", f"{sample.path} ({result.reason})")
        elif sample.malignant is None:
            findings.add(
                f"Left out of the referral figures{'' if code in codes else ' and all others'}, since it is "
                f"unknown whether the class {sample.label} is malignant (--malignant tells)",
                sample.path,
            )
        elif code not in codes:
            findings.add(f"Scored on referral only, as the model lacks the class {sample.label}", sample.path)
    return cases


def by_lesion(cases: Sequence[Case], classifier: Classifier) -> list[Case]:
    """A case for each lesion, with the answer that `classify --lesion` gives for its pictures."""
    views = defaultdict(list)
    for case in cases:
        views[case.sample.lesion or case.sample.path, case.sample.label].append(case)
    return [
        replace(own[0], result=combine([case.result for case in own], classifier.bundle, classifier.vote))
        if own[1:]
        else own[0]
        for own in views.values()
    ]
