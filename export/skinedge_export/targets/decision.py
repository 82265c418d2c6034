"""The runner's gate and vote as the last part of a graph."""

import keras
import tensorflow as tf

from skinedge.bundle import Bundle
from skinedge.vote import vote

OUTPUTS = {
    "decision": "A score for each class and for unusable. The top one is the answer.",
    "probabilities": "The members' weighted mean, under equal class priors. Zeros for an unusable picture.",
    "malignancy": "The summed probability of the malignant classes, or -1 for an unusable picture.",
    "refer": "1 to refer, and for an unusable picture. 0 does not mean that the lesion is harmless.",
}


def decide(bundle: Bundle, members: tf.Tensor, gate: tf.Tensor) -> dict[str, tf.Tensor]:
    """`OUTPUTS`, from (1, M, C) probabilities and the gate's scores."""
    decision = vote(members, bundle.voters(), bundle.vote, keras.ops)
    refused = tf.cast(tf.reduce_max(gate, axis=1, keepdims=True) > gate[:, :1], tf.float32)
    usable = 1 - refused
    return {
        "decision": tf.concat([decision.scores * usable, refused], axis=1),
        "probabilities": decision.probabilities * usable,
        "malignancy": decision.malignancy[:, None] * usable - refused,
        "refer": tf.maximum(tf.cast(decision.refer[:, None], tf.float32), refused),
    }
