"""The augmented views that networks are trained on, for members and their teacher alike."""

from typing import NamedTuple

import cv2
import numpy as np

from skinedge.picture import Pixels

from . import augment
from .store import Part

SMOOTHING = 0.03


class View(NamedTuple):
    pixels: Pixels
    """Turned, zoomed and shifted, but not yet `augment.photographed`."""
    target: np.ndarray
    """(classes,): the label. It is smoothed toward the prior, which favours no class of the network's own."""
    prior: np.ndarray
    """(classes,): how often each class is drawn among pictures like this one."""


def labelled(pixels: Pixels, label: int, prior: np.ndarray) -> View:
    return View(pixels, (1 - SMOOTHING) * np.eye(len(prior))[label] + SMOOTHING * prior, prior)


class Views:
    def __init__(self, part: Part, classes: int, balance: float, mixup: float) -> None:
        self._part, self._mixup = part, mixup
        chances = part.chances(balance)
        self._cumulative, self._priors = chances.cumsum(), part.priors(chances, classes)

    def draw(self, rng: np.random.Generator) -> View:
        view = self._one(rng)
        if self._mixup and rng.random() < self._mixup:
            other, share = self._one(rng), rng.beta(0.5, 0.5)
            target, prior = (1 - share) * np.array(view[1:]) + share * np.array(other[1:])
            return View(cv2.addWeighted(view.pixels, 1 - share, other.pixels, share, 0), target, prior)
        return view

    def _one(self, rng: np.random.Generator) -> View:
        index = int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))
        return labelled(augment.view(self._part[index], rng), self._part.labels[index], self._priors[index])
