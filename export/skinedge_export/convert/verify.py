"""Checking written files, through the runner, against the float models that they were converted from.

Rounding may change an answer that lies at a limit, and must not change one that is clear. So each answer
is held to the float model's on the pictures where that model is sure of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from skinedge.backends.choose import open_graph
from skinedge.bundle import Bundle, Graph
from skinedge.drawn import lesion
from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels, load
from skinedge.vote import calibrated, vote

from ..recipe import Trained

REAL_PICTURES, DRAWN_PICTURES = 100, 20
MOST_DRIFT = 0.15  # The share of a graph's probability that may move, on average.
MOST_LINKED_DRIFT = 0.01  # The same for a phone's files, which repeat the runner's arithmetic.
MOST_CHANGED = 0.05  # The share of clear answers that may change, rounded up to a whole picture.
MOST_CHANGED_REASONS = 0.2  # With a change of reason too: a bad picture often has several.
LABEL_MARGIN = 0.2  # A label or modality is clear if its probability leads by this much.
REFERRAL_MARGIN = 0.05  # A referral is clear if the malignancy is this far from the threshold.
BACKENDS = {"tflite": "cpu", "onnx": "onnx"}


@dataclass(frozen=True)
class Check:
    """One file, or one answer that comes from several. The segmenter's labels are those of pixels."""

    name: str
    format: str
    bytes: int | None
    equal_labels: float
    drift: float | None
    pictures: str


def nudged(pixels: Pixels) -> list[Pixels]:
    """Copies that a model should judge alike: darker, lighter, noisy and moved by a pixel."""
    noise = np.random.default_rng(0).normal(0, 1, pixels.shape)
    copies = [
        0.96 * pixels,
        1.04 * pixels,
        pixels + noise,
        np.pad(pixels, [(1, 0), (1, 0), (0, 0)], "edge")[:-1, :-1],
    ]
    return [np.rint(copy).clip(0, 255).astype(np.uint8) for copy in copies]


def _unusable(pictures: list[Pixels]) -> list[Pixels]:
    """Without these, a gate that accepts everything would pass."""
    faults: list[Callable[[Pixels], np.ndarray]] = [
        lambda pixels: pixels // 10,
        lambda pixels: 255 - (255 - pixels) // 20,
        lambda pixels: pixels[..., [1, 1, 1]],
        lambda pixels: pixels[..., ::-1],
        lambda pixels: pixels[..., [1, 0, 2]],
        lambda pixels: cv2.GaussianBlur(pixels, (0, 0), len(pixels) / 25),
        lambda pixels: pixels * 16,  # Wraps around, into a pattern that is no skin.
    ]
    some = pictures[:: max(1, len(pictures) // 4)][:4]
    return [np.ascontiguousarray(fault(pixels)) for fault in faults for pixels in some]


class Verifier:
    """Collects `checks`, on validation pictures or else on drawn ones. A failed one raises."""

    def __init__(self, validation: Sequence[Path], size: int) -> None:
        spread = validation[:: math.ceil(len(validation) / REAL_PICTURES)] if validation else []
        self.pictures = [load(p, size).pixels for p in spread or map(lesion, range(DRAWN_PICTURES))]
        self.kind = f"{len(self.pictures)} {'validation' if spread else 'drawn'} pictures"
        self.checks: list[Check] = []
        self._cut_outs = self.pictures
        self._gate_pictures = self.pictures + _unusable(self.pictures)
        self._expected: dict[str, np.ndarray] = {}
        self._gate: dict[str, np.ndarray] = {}
        """By output: the scores for each picture, and then for its `nudged` copies."""

    def expect(self, settings: Trained, reference: Callable[[tf.Tensor], dict[str, tf.Tensor]]) -> None:
        """Note what a float model says. The segmenter comes before the members that need it."""
        function = tf.function(reference, autograph=False)
        if settings.kind == "gate":
            rows = [[function(copy[None]) for copy in (p, *nudged(p))] for p in self._gate_pictures]
            self._gate = {
                key: np.array([[o[key].numpy()[0] for o in row] for row in rows]) for key in rows[0][0]
            }
            return
        outputs = [function(p[None]) for p in (self._cut_outs if settings.segmented else self.pictures)]
        self._expected[settings.name] = np.concatenate([output["scores"] for output in outputs])
        if settings.kind == "segmenter":
            self._cut_outs = [output["cut_out"][0].numpy() for output in outputs]

    def check(self, written: Bundle) -> None:
        """Each graph alone, then the vote, in each format."""
        for form in written.gate.files:
            members = [self._check_graph(written, member, form) for member in written.members]
            if written.segmenter:
                self._check_graph(written, written.segmenter, form)
            self._check_gate(written, form)
            self._check_vote(written, np.stack(members, axis=1), form)

    def check_linked(self, name: str, form: str, size: int, equal: np.ndarray, drift: float) -> None:
        """A phone's file against the runner."""
        self._add(name, form, size, equal, drift)
        self._limit_changes(f"{name}.{form}", "answers", equal, against="the runner")
        self._limit_drift(f"{name}.{form}", drift, MOST_LINKED_DRIFT, "the runner")

    def _check_graph(self, written: Bundle, graph: Graph, form: str) -> np.ndarray:
        sessions = open_graph(written, graph, BACKENDS[form], 1)
        scores = np.array(
            [sessions.run(p).scores for p in (self._cut_outs if graph.segmented else self.pictures)]
        )
        both = np.array([scores, self._expected[graph.name]])
        got, wanted = np.stack([both, 1 - both], axis=-1) if graph is written.segmenter else both
        equal, drift = got.argmax(axis=-1) == wanted.argmax(axis=-1), _drift(got, wanted)
        self._add(graph.name, form, graph.files[form].path.stat().st_size, equal, drift)
        self._limit_drift(f"{graph.name}.{form}", drift, MOST_DRIFT)
        return scores

    def _check_gate(self, written: Bundle, form: str) -> None:
        sessions, file = open_graph(written, written.gate, BACKENDS[form], 1), written.gate.files[form].path
        outputs = [sessions.run(pixels) for pixels in self._gate_pictures]
        got, wanted = (
            np.array([output.scores.argmax() for output in outputs]),
            self._gate["scores"].argmax(-1),
        )
        equal, refused = got == wanted[:, 0], wanted > 0
        self._add(written.gate.name, form, file.stat().st_size, equal, None)
        self._limit_changes(file.name, "clear verdicts", ((got > 0) == refused[:, 0])[_steady(refused)])
        self._limit_changes(file.name, "clear reasons", equal[_steady(wanted)], MOST_CHANGED_REASONS)
        if "modality" in self._gate:
            scores = self._gate["modality"][: len(self.pictures)]
            got = np.array([output.extra for output in outputs[: len(scores)]]).argmax(axis=1)
            equal = got == scores[:, 0].argmax(axis=1)
            clear = _steady(scores.argmax(axis=-1)) & (np.ptp(scores[:, 0], axis=1) >= LABEL_MARGIN)
            self._add("modality", form, None, equal, None)
            self._limit_changes(file.name, "clear modalities", equal[clear])

    def _check_vote(self, written: Bundle, members: np.ndarray, form: str) -> None:
        """Of every picture under every modality's calibration, whatever the gate says."""
        expected = np.stack([self._expected[member.name] for member in written.members], axis=1)
        labels, referrals = [], []
        for modality in range(len(written.modalities)):
            voters = written.voters(modality=modality)
            got, wanted = (vote(calibrated(m, voters), voters, written.vote) for m in (members, expected))
            label, ranked = wanted.scores.argmax(axis=1), np.sort(wanted.probabilities, axis=1)
            lead = wanted.probabilities[np.arange(len(label)), label] - ranked[:, -2]
            above = wanted.malignancy - voters.threshold
            clear_label = lead >= LABEL_MARGIN
            # Below the threshold, the label decides the referral.
            clear_referral = (above >= REFERRAL_MARGIN) | ((above <= -REFERRAL_MARGIN) & clear_label)
            labels.append(got.scores.argmax(axis=1) == label)
            referrals.append(got.refer == wanted.refer)
            self._limit_changes(f"the vote in {form}", "clear labels", labels[-1][clear_label])
            self._limit_changes(f"the vote in {form}", "clear referrals", referrals[-1][clear_referral])
        self._add("label", form, None, np.array(labels), None)
        self._add("refer", form, None, np.array(referrals), None)

    def _add(self, name: str, form: str, size: int | None, equal: np.ndarray, drift: float | None) -> None:
        self.checks.append(Check(name, form, size, float(equal.mean()), drift, self.kind))

    def _limit_changes(
        self,
        subject: str,
        answers: str,
        equal: np.ndarray,
        limit: float = MOST_CHANGED,
        against: str = "its float model",
    ) -> None:
        if (changed := np.count_nonzero(~equal)) > math.ceil(limit * len(equal)):
            raise self._failure(subject, against, f"{changed} of its {len(equal)} {answers} changed")

    def _limit_drift(
        self, subject: str, drift: float, limit: float, against: str = "its float model"
    ) -> None:
        if drift > limit:
            raise self._failure(subject, against, f"{drift:.0%} of its probability moved")

    def _failure(self, subject: str, against: str, change: str) -> SkinedgeError:
        return SkinedgeError(
            f"{subject} has drifted from {against}: {change}, on {self.kind}. "
            "Nothing was written. Try a higher --precision"
        )


def _drift(got: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.abs(got - wanted).sum(axis=-1).mean() / 2)


def _steady(answers: np.ndarray) -> np.ndarray:
    """A verdict has no margin, so it is clear where all `nudged` copies get it too."""
    return (answers == answers[:, :1]).all(axis=1)
