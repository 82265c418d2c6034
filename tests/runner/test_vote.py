import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skinedge.vote import RULES, Voters, vote
from skinedge_export.training import calibration as tuning


def decide(members, rule="max", weights=None, malignant=(0, 0, 1), threshold=1.0, ties=None):
    weights = np.ones(len(members)) if weights is None else np.array(weights)
    return vote(np.array([members], np.float32), Voters(weights, np.array(malignant), threshold, ties), rule)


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


def casting(rule, ranking, seed=0):
    table = tuning.ties(rule, tuning.Tuning({}, {}, list(ranking)), 3, seed)
    return np.array([table[name] for name in sorted(ranking)], np.float32)


def test_a_tie_can_go_to_the_best_member_which_cannot_outvote_two():
    members = [[0.6, 0.4, 0], [0.1, 0.9, 0], [0, 0.2, 0.8]]
    assert [decide(members, ties=casting("best", order)).scores.argmax() for order in ("abc", "cab")] == [
        0,
        2,
    ]
    assert decide([members[0], members[1], members[1]], ties=casting("best", "abc")).scores.argmax() == 1


def test_a_random_tie_follows_the_seed_and_stays_among_the_tied():
    members = [[0.6, 0.1, 0.3], [0.1, 0.5, 0.4]]
    draws = [
        [decide(members, ties=casting("random", "ab", s)).scores.argmax() for s in range(20)] for _ in "12"
    ]
    assert draws[0] == draws[1] and set(draws[0]) == {0, 1}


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


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("ties", [None, np.linspace(0, 0.9, 12, dtype=np.float32).reshape(4, 3)])
def test_keras_computes_the_same_vote(rule, ties):
    import keras

    members = np.random.default_rng(0).dirichlet(np.ones(3), (50, 4)).astype(np.float32)
    rest = (Voters(np.array([4, 3, 2, 1]), np.array([0, 1, 0]), 0.4, ties), rule)
    traced = vote(keras.ops.convert_to_tensor(members), *rest, keras.ops)
    for got, expected in zip(traced, vote(members, *rest), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)
