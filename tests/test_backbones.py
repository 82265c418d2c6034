import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from reference.timm_features import pattern
from skinedge import SkinedgeError
from skinedge_export.members import layers, quantize
from skinedge_export.members.backbones import BACKBONES, Backbone

TIMM = json.loads((Path(__file__).parent / "reference" / "timm_features.json").read_text())


@pytest.mark.parametrize("name", BACKBONES)
def test_the_features_are_timms_for_the_turned_picture(name):
    backbone = Backbone(name)
    try:
        backbone.load_imagenet(None)
    except SkinedgeError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("huggingface.co is out of reach")
    turned = tf.constant(pattern()[None, ::-1, ::-1])
    trained = tf.reduce_mean(backbone(tf.cast(turned, tf.float32)), axis=(1, 2))
    np.testing.assert_allclose(trained[0, ::8], TIMM[backbone.hub_name], atol=2e-3)
    # The exported graph is written by other code than the one that trains.
    np.testing.assert_allclose(quantize.embed(backbone, turned, 96), trained, atol=2e-3)


def test_missing_or_wrong_weights_are_an_error_never_random(tmp_path):
    backbone = Backbone("mobilenetv2")
    with pytest.raises(SkinedgeError, match=r"expected .*mobilenetv2_100\.ra_in1k\.safetensors"):
        backbone.load_imagenet(tmp_path)
    save_file({"other": np.zeros(1)}, tmp_path / "mobilenetv2_100.ra_in1k.safetensors")
    with pytest.raises(SkinedgeError, match="does not hold the weights"):
        backbone.load_imagenet(tmp_path)


@pytest.mark.parametrize("stride", [1, 2])
def test_the_fast_depthwise_gradient_is_tensorflows(stride):
    rng = np.random.default_rng(0)
    x, kernel = (
        tf.constant(rng.standard_normal(shape, np.float32)) for shape in [(2, 8, 8, 8), (5, 5, 8, 1)]
    )
    gradients = []
    for convolve in (layers._wide_depthwise, lambda *given: tf.nn.depthwise_conv2d(*given, "SAME")):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            loss = tf.reduce_sum(convolve(x, kernel, [1, stride, stride, 1]) ** 2)
        gradients.append(tape.gradient(loss, [x, kernel]))
    for got, expected in zip(*gradients, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-3)
