"""Fitting the rule by which the first member alone may answer."""

from itertools import product

import numpy as np

from skinedge.manifest import EarlyExit
from skinedge.vote import Voters, settles, vote

MOST_CHANGED = 0.005  # Of the labels, and of the referrals: half of the 1% that new pictures may show.
LEAST_PICTURES = 300  # With fewer, even no change at all does not show that under 1% change.
MARGIN = 0.7  # "Not referred" is settled only under this share of the lowest malignancy of a referred cancer.
CONFIDENCES = (2.0, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5)  # 2 never settles.
PRICES = np.geomspace(4, 4096, 21)  # Of one changed answer, in early exits.


def fit_early_exit(
    probabilities: np.ndarray, labels: np.ndarray, voters: Voters, rule: str
) -> EarlyExit | None:
    """The rule that ends the most pictures early and keeps the full vote's answers, or None.

    Takes one modality's (N, M, C) calibrated validation probabilities, with the members in the manifest's
    order; N class indices; the voters of all members with their final threshold; and the bundle's vote.
    """
    count, members, classes = probabilities.shape
    if members < 2 or count < LEAST_PICTURES:
        return None
    malignant, first = voters.malignant.astype(bool), probabilities[:, 0]
    full, alone = vote(probabilities, voters, rule), vote(probabilities[:, :1], voters.first(), rule)
    chosen = first.argmax(axis=1)
    # For each picture, if it ends early: one exit, whether its label changes, and whether its referral does.
    effects = np.stack(
        [np.ones(count), chosen != full.scores.argmax(axis=1), alone.refer != full.refer], axis=1
    )
    cancers = alone.malignancy[malignant[labels] & full.refer]
    safe = min(voters.threshold, MARGIN * float(cancers.min())) if len(cancers) else 0.0

    best, most = None, 0.0
    belows = [0.0, *(safe * np.geomspace(0.02, 1, 24))]
    aboves = [2.0, *(voters.threshold + (1 - voters.threshold) * np.array([0.3, 0.2, 0.1, 0.05, 0.02]))]
    for below, above in product(map(float, belows), map(float, aboves)):
        totals = np.zeros((len(CONFIDENCES), classes, 3))
        for level, confidence in enumerate(CONFIDENCES):
            ends = settles(first, EarlyExit([confidence] * classes, below, above), malignant)
            totals[level] = np.eye(classes)[chosen[ends]].T @ effects[ends]
        for price in PRICES:
            levels = (totals @ [1, -price, -price]).argmax(axis=0)
            exits, *changed = totals[levels, np.arange(classes)].sum(axis=0)
            if exits > most and max(changed) <= MOST_CHANGED * count:
                best, most = EarlyExit([CONFIDENCES[level] for level in levels], below, above), exits
    return best
