import numpy as np
import pytest
from scipy.special import softmax

from skinedge.vote import Voters, settles, vote
from skinedge_export.training.early_exit import fit_early_exit

VOTERS = Voters(np.ones(3), np.array([True, False, False, True]), 0.15)


def ensemble(count, seed):
    """Three members that share most of their mistakes."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, count, p=[0.15, 0.55, 0.2, 0.1])
    shared = 4 * np.eye(4)[labels] + rng.normal(0, 1.3, (count, 4))
    return softmax(shared[:, None] + rng.normal(0, 0.6, (count, 3, 4)), axis=-1).astype(np.float32), labels


def outcome(rule, probabilities, labels):
    """The share that ends early, the shares of changed labels and referrals, and the cancers lost."""
    ends = settles(probabilities[:, 0], rule, VOTERS.malignant)
    full, alone = vote(probabilities, VOTERS, "max"), vote(probabilities[:, :1], VOTERS.first(), "max")
    relabelled = ends & (alone.scores.argmax(axis=1) != full.scores.argmax(axis=1))
    lost = ends & VOTERS.malignant[labels] & full.refer & ~alone.refer
    return ends.mean(), relabelled.mean(), (ends & (alone.refer != full.refer)).mean(), lost.sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_rule_saves_work_and_keeps_99_in_100_answers_on_new_pictures_too(seed):
    validation = ensemble(2000, seed)
    rule = fit_early_exit(*validation, VOTERS, "max")
    early, labels, referrals, lost = outcome(rule, *validation)
    assert early > 0.5 and max(labels, referrals) <= 0.005 and lost == 0
    assert max(outcome(rule, *ensemble(20_000, 100 + seed))[1:3]) <= 0.01


def test_one_cancer_that_the_first_member_misses_keeps_its_referral_with_a_margin():
    probabilities, labels = ensemble(1000, 0)
    probabilities[0], labels[0] = [[0.004, 0.996, 0, 0], [0.9, 0.1, 0, 0], [0.9, 0.1, 0, 0]], 0
    rule = fit_early_exit(probabilities, labels, VOTERS, "max")
    assert 0 < rule.below < 0.003 and outcome(rule, probabilities, labels)[3] == 0


def test_there_is_no_rule_for_few_pictures_or_one_member_and_none_that_clears_without_cancers():
    probabilities, labels = ensemble(1000, 0)
    assert fit_early_exit(probabilities[:200], labels[:200], VOTERS, "max") is None
    assert fit_early_exit(probabilities[:, :1], labels, VOTERS.first(), "max") is None
    assert fit_early_exit(probabilities, np.ones_like(labels), VOTERS, "max").below == 0
