"""Feature selection by a genetic algorithm: tournaments, one-point crossover and mutation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

Mask = NDArray[np.bool_]

TOURNAMENT = 3
MUTATIONS = 2  # Genes flipped in a child, on average.


def select(
    fitness: Callable[[Mask], float], total: int, count: int, population: int, generations: int, seed: int
) -> NDArray[np.intp]:
    """The indices of the fittest `count` of `total` features that the search finds."""
    rng = np.random.default_rng(seed)

    def repaired(genes: Mask) -> Mask:
        """Drop or add genes at random until `count` are on."""
        return np.argsort(np.argsort(rng.random(total) - genes)) < count

    masks = [repaired(np.zeros(total, bool)) for _ in range(population)]
    scores = np.array([fitness(mask) for mask in masks])
    for _ in range(generations):
        children = [masks[scores.argmax()]]
        for entrants in rng.integers(population, size=(population - 1, 2, TOURNAMENT)):
            mother, father = (masks[group[scores[group].argmax()]] for group in entrants)
            genes = np.where(np.arange(total) < rng.integers(1, total), mother, father)
            children.append(repaired(genes ^ (rng.random(total) < MUTATIONS / total)))
        masks, scores = children, np.array([fitness(child) for child in children])
    return np.flatnonzero(masks[scores.argmax()])


def discriminant_fitness(x: np.ndarray, labels: np.ndarray, held_out: Mask) -> Callable[[Mask], float]:
    """The class-balanced log-likelihood of the held-out rows under a linear discriminant of the others.

    The covariance is computed once, so that a subset costs one small solve.
    """
    classes = np.unique(labels[~held_out])
    means = np.array([x[~held_out & (labels == label)].mean(axis=0) for label in classes])
    residuals = x[~held_out] - means[np.searchsorted(classes, labels[~held_out])]
    covariance = residuals.T @ residuals / len(residuals) + 0.05 * np.eye(x.shape[1])
    scored = held_out & np.isin(labels, classes)
    if not scored.any():
        scored = ~held_out
    columns, truth = np.ascontiguousarray(x[scored].T), np.searchsorted(classes, labels[scored])
    weights = 1 / np.bincount(truth)[truth]

    def fitness(mask: Mask) -> float:
        directions = np.linalg.solve(covariance[np.ix_(mask, mask)], means[:, mask].T).T
        logits = directions @ columns[mask] - (directions * means[:, mask]).sum(axis=1, keepdims=True) / 2
        return float(np.average(log_softmax(logits, axis=0)[truth, np.arange(len(truth))], weights=weights))

    return fitness
