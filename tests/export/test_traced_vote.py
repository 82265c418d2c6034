"""The parts of the vote that the export fits or traces."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest

from skinedge.vote import RULES, Voters, calibrated, vote
from skinedge_export.training import calibration


def label(members, rule, ranking, seed=0):
    table = calibration.ties(
        SimpleNamespace(recipe=SimpleNamespace(ties=rule, seed=seed), ranking=list(ranking), classes="abc")
    )
    ties = np.array([table[name] for name in sorted(ranking)], np.float32)
    voters = Voters(np.ones(len(members)), np.array([0, 0, 1]), 1.0, ties)
    return vote(np.array([members], np.float32), voters, "max").scores.argmax()


def test_a_tie_can_go_to_the_best_member_which_cannot_outvote_two():
    members = [[0.6, 0.4, 0], [0.1, 0.9, 0], [0, 0.2, 0.8]]
    assert [label(members, "best", order) for order in ("abc", "cab")] == [0, 2]
    assert label([members[0], members[1], members[1]], "best", "abc") == 1


def test_a_random_tie_follows_the_seed_and_stays_among_the_tied():
    members = [[0.6, 0.1, 0.3], [0.1, 0.5, 0.4]]
    draws = [[label(members, "random", "ab", seed) for seed in range(20)] for _ in "12"]
    assert draws[0] == draws[1] and set(draws[0]) == {0, 1}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("ties", [None, np.linspace(0, 0.9, 12, dtype=np.float32).reshape(4, 3)])
def test_keras_computes_the_same_calibration_and_vote(rule, ties):
    rng = np.random.default_rng(0)
    members = rng.dirichlet(np.ones(3), (50, 4)).astype(np.float32)
    members[0, 0] = 1, 0, 0
    calibration = rng.uniform(0.5, 2, (4, 1)).astype(np.float32), rng.normal(size=(4, 3)).astype(np.float32)
    voters = Voters(np.array([4, 3, 2, 1]), np.array([0, 1, 0]), 0.4, ties, calibration)
    traced = vote(
        calibrated(keras.ops.convert_to_tensor(members), voters, keras.ops), voters, rule, keras.ops
    )
    for got, expected in zip(traced, vote(calibrated(members, voters), voters, rule), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6, equal_nan=False)
