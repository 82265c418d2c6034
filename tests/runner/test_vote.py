import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skinedge.vote import RULES, Voters, vote


def decide(members, rule="max", weights=None, malignant=(0, 0, 1), threshold=1.0):
    weights = np.ones(len(members)) if weights is None else np.array(weights)
    return vote(np.array([members], np.float32), Voters(weights, np.array(malignant), threshold), rule)


def test_the_rules_can_disagree():
    members = [[0.5, 0.4, 0.1], [0.4, 0.1, 0.5], [0.4, 0.3, 0.3], [0.0, 1.0, 0.0]]
    labels = {rule: decide(members, rule, [1, 20, 1, 1]).scores.argmax() for rule in RULES}
    assert labels == {"max": 0, "soft": 1, "weighted": 2}


def test_a_tie_goes_to_the_highest_summed_probability():
    assert decide([[0.6, 0.4, 0], [0.1, 0.9, 0]]).scores.argmax() == 1
    assert decide([[0.9, 0.1, 0], [0.4, 0.6, 0]]).scores.argmax() == 0


@pytest.mark.parametrize("rule", RULES)
def test_an_exact_tie_goes_to_the_malignant_class(rule):
    assert decide([[0.75, 0, 0.25], [0.25, 0, 0.75]], rule).scores.argmax() == 2


def test_referral_follows_the_threshold_or_a_malignant_label():
    assert decide([[0.7, 0, 0.3]], threshold=0.25).refer
    assert not decide([[0.7, 0, 0.3]], threshold=0.35).refer
    assert decide([[0.3, 0.3, 0.4]], threshold=0.9).refer


def test_a_class_with_no_votes_cannot_win_the_max_vote():
    assert decide([[0.51, 0, 0.49], [0, 0.52, 0.48]]).scores.argmax() == 1


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(2, 8), st.sampled_from(RULES))
def test_the_order_of_classes_and_members_does_not_matter(seed, members, classes, rule):
    rng = np.random.default_rng(seed)
    shares, weights = rng.dirichlet(np.ones(classes), members), rng.uniform(0.1, 1, members)
    malignant, rows, columns = (
        rng.integers(2, size=classes),
        rng.permutation(members),
        rng.permutation(classes),
    )
    one = decide(shares, rule, weights, malignant, 0.5)
    other = decide(shares[rows][:, columns], rule, weights[rows], malignant[columns], 0.5)
    assert columns[other.scores.argmax()] == one.scores.argmax()
    assert other.refer == one.refer
    assert one.probabilities[0] == pytest.approx(np.average(shares, axis=0, weights=weights), abs=1e-6)
    assert one.ballots.sum() == members
