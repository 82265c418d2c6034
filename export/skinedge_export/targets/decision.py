"""The runner's verdict, calibration and vote as a graph, for targets that cannot run Python."""

import keras
import tensorflow as tf

from skinedge.bundle import Bundle
from skinedge.vote import calibrated, vote

from ..convert.tflite import to_tflite

DESCRIPTIONS = {
    "decision": "A score for each class and for unusable. The top one is the answer.",
    "probabilities": "The members' calibrated, weighted mean. Zeros for an unusable picture.",
    "malignancy": "The summed probability of the malignant classes, or -1 for an unusable picture.",
    "refer": "1 to refer, and for an unusable picture. 0 does not mean that the lesion is harmless.",
    "modality": "1 for the kind of picture that the gate sees, whose calibration and threshold were used.",
}


def output_labels(bundle: Bundle) -> dict[str, list[str]]:
    """The outputs in their order, each with the names of its values."""
    labels = {
        "decision": [*bundle.classes, "unusable"],
        "probabilities": bundle.classes,
        "malignancy": ["malignancy"],
        "refer": ["refer"],
    }
    if len(bundle.modalities) > 1:
        labels["modality"] = [str(modality.name) for modality in bundle.modalities]
    return labels


def _decide(
    bundle: Bundle, members: tf.Tensor, gate: tf.Tensor, modality: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """The outputs, from the members' (1, M, C) probabilities and the gate's one or two outputs."""
    answer = _answer(bundle, members, 0)
    if modality is not None:
        second = tf.cast(modality[:, 1:] > modality[:, :1], tf.float32)
        other = _answer(bundle, members, 1)
        answer = [(1 - second) * one + second * two for one, two in zip(answer, other, strict=True)]
    scores, probabilities, malignancy, refer = answer
    refused = tf.cast(tf.reduce_max(gate, axis=1, keepdims=True) > gate[:, :1], tf.float32)
    usable = 1 - refused
    outputs = {
        "decision": tf.concat([scores * usable, refused], axis=1),
        "probabilities": probabilities * usable,
        "malignancy": malignancy * usable - refused,
        "refer": tf.maximum(refer, refused),
    }
    return outputs if modality is None else outputs | {"modality": tf.concat([1 - second, second], axis=1)}


def _answer(bundle: Bundle, members: tf.Tensor, modality: int) -> list[tf.Tensor]:
    voters = bundle.voters(modality=modality)
    decision = vote(calibrated(members, voters, keras.ops), voters, bundle.vote, keras.ops)
    refer = tf.cast(decision.refer[:, None], tf.float32)
    return [decision.scores, decision.probabilities, decision.malignancy[:, None], refer]


def vote_graph(bundle: Bundle) -> bytes:
    """A float32 TFLite file. Its inputs are each member's scores, then the gate's outputs."""
    count = len(bundle.members)
    widths = [len(bundle.classes)] * count + [bundle.gate.outputs] + [2] * (len(bundle.modalities) > 1)
    return to_tflite(
        lambda *scores: _decide(bundle, tf.stack(scores[:count], axis=1), *scores[count:]),
        "float32",
        [tf.TensorSpec((1, width), name=f"scores{index}") for index, width in enumerate(widths)],
    )
