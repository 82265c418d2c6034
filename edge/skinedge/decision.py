"""From the members' probabilities to a `Result`: for one picture, or for the average of several."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .bundle import Bundle
from .result import MemberResult, Result
from .vote import Voters, vote

Run = tuple[str, str, float]
"""A member's name, the backend that it ran on, and its milliseconds."""


def decide(bundle: Bundle, voters: Voters, rule: str, scores: np.ndarray, runs: Sequence[Run]) -> Result:
    """The vote on (M, C) calibrated probabilities. The caller adds the path, timing and modality."""
    decision, classes = vote(scores[None], voters, rule), bundle.classes
    choices = [classes[index] for index in decision.ballots[0].argmax(axis=1)]
    label = classes[decision.scores[0].argmax()]
    rows = np.concatenate([decision.probabilities, scores], dtype=float).round(6).tolist()
    pooled, *by_member = (dict(zip(classes, row, strict=True)) for row in rows)
    return Result(
        None,
        "ok",
        label=label,
        name=bundle.names[label],
        votes={c: choices.count(c) for c in sorted(choices, key=lambda c: (-choices.count(c), c != label))},
        probabilities=pooled,
        malignancy=round(float(decision.malignancy[0]), 6),
        refer=bool(decision.refer[0]),
        members=[
            MemberResult(name, choice, shares, backend, round(ms, 3))
            for (name, backend, ms), choice, shares in zip(runs, choices, by_member, strict=True)
        ],
        threshold=voters.threshold,
        model=bundle.model,
    )


def average(
    results: Sequence[Result], weights: Sequence[float], bundle: Bundle, rule: str | None = None
) -> Result:
    """The vote on each member's weighted mean over one classifier's results, whose status must be "ok".

    Its probabilities, malignancy and threshold are the same mean of theirs. Its modality is clinical only if
    all are, and its path and times are those of the first.
    """
    ran = max((result.members for result in results), key=len)
    names = [member.name for member in ran]
    # After an early exit, the first member stands in for those that did not run.
    members = [result.members + result.members[:1] * (len(ran) - len(result.members)) for result in results]
    scores = np.array([[list(member.probabilities.values()) for member in row] for row in members])
    fitted = [bundle.modalities[bundle.modality_index(result.modality)].weights for result in results]
    shares = np.array([[table[name] for name in names] for table in fitted])
    shares *= np.array(weights)[:, None] / shares.sum(axis=1, keepdims=True)
    mean = (scores * shares[..., None]).sum(axis=0) / shares.sum(axis=0)[:, None]

    thresholds = [result.threshold or 0.0 for result in results]
    threshold = np.clip(np.average(thresholds, weights=weights), min(thresholds), max(thresholds))
    graphs = [graph for graph in bundle.members if graph.name in names]
    voters = bundle.voters(graphs, threshold=float(threshold))._replace(weights=shares.sum(axis=0))
    runs = [(member.name, member.backend, member.ms) for member in ran]
    result = decide(bundle, voters, rule or bundle.vote, mean.astype(np.float32), runs)
    modality = min((result.modality for result in results), key=lambda name: name == "clinical")
    return replace(result, path=results[0].path, timing_ms=results[0].timing_ms, modality=modality)
