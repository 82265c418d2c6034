"""Muon, which trains these networks much sooner than AdamW, and its learning-rate schedule."""

import keras
import tensorflow as tf

from ..recipe import Finetuned


class Muon(keras.optimizers.Muon):
    """Keras's treats only matrices. This one also treats a convolution's kernel, as a matrix.

    Vectors, depthwise kernels and the last layer stay with Adam, without weight decay.
    """

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return variable.ndim < 2 or variable.shape[-1] == 1 or variable.path.split("/")[-2:-1] == ["head"]

    def zeropower_via_newtonschulz5(self, x: tf.Tensor, steps: int) -> tf.Tensor:
        matrix = tf.reshape(x, (-1, x.shape[-1]))
        return tf.reshape(super().zeropower_via_newtonschulz5(matrix, steps), x.shape)

    def lr_adjust(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(super().lr_adjust(tf.reshape(x, (-1, x.shape[-1]))), x.shape)


def optimizer_for(settings: Finetuned, steps: int) -> Muon:
    warmup = steps // 30
    rate = keras.optimizers.schedules.CosineDecay(
        0.0 if warmup else settings.learning_rate,
        steps - warmup,
        alpha=0.2 if settings.averaging else 0.0,
        warmup_target=settings.learning_rate,
        warmup_steps=warmup,
    )
    return Muon(
        rate,
        weight_decay=0.05,
        adam_weight_decay=None,
        momentum=0.9,
        ns_steps=4,
        use_ema=settings.averaging,
        ema_momentum=max(1 - 6 / steps, 0.0),
    )
