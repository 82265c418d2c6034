import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from reference.timm_features import MODELS, pattern
from skinedge import SkinedgeError
from skinedge_export import backbones
from skinedge_export.backbones import applications, layers, mobile

TIMM = json.loads((Path(__file__).parents[1] / "reference" / "timm_features.json").read_text())
ON_THE_HUB = {
    n: a.hub_name for n, a in (mobile.ARCHITECTURES | applications.ARCHITECTURES).items() if a.hub_name
}


@pytest.mark.parametrize("name", ON_THE_HUB)
def test_the_features_are_timms(name):
    side, expected = MODELS[ON_THE_HUB[name]], TIMM[ON_THE_HUB[name]]
    backbone = backbones.build(name, side)
    try:
        backbone.load_imagenet(None)
    except SkinedgeError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("huggingface.co is out of reach")
    turn = -1 if name in mobile.ARCHITECTURES else 1
    picture = tf.constant(pattern(side)[None, ::turn, ::turn])
    trained = tf.reduce_mean(backbone(tf.cast(picture, tf.float32))[-1], axis=(1, 2))
    np.testing.assert_allclose(trained[0, ::8], expected, atol=2e-3)
    # The exported graph is written by other code than the one that trains.
    exported = tf.reduce_mean(backbone.constant(picture, side, None)[-1], axis=(1, 2))
    np.testing.assert_allclose(exported, trained, atol=2e-3)


@pytest.mark.parametrize("side", [96, 128])
def test_a_network_keeps_its_last_block_at_a_small_size(side):
    assert backbones.build("inception_v3", side).count_params() > 21.7e6


def test_kerass_weights_load_from_a_folder_and_a_failed_download_is_explained(tmp_path, monkeypatch):
    original = keras.applications.VGG16(include_top=False, weights=None, input_shape=(32, 32, 3))
    original.save(tmp_path / "vgg16.h5")
    backbone, picture = backbones.build("vgg16", 32), pattern(32)[None].astype(np.float32)
    backbone.load_imagenet(tmp_path)
    expected = original(keras.applications.vgg16.preprocess_input(picture.copy()))
    np.testing.assert_allclose(backbone(tf.constant(picture))[-1], expected, atol=1e-4)

    def offline(name, origin, **_):
        raise Exception(f"cannot reach {origin}")

    monkeypatch.setattr("keras.src.utils.file_utils.get_file", offline)
    with pytest.raises(SkinedgeError, match=r"vgg16_weights.*notop.*pretrained=false"):
        backbone.load_imagenet(None)


def test_missing_or_wrong_weights_are_an_error_never_random(tmp_path):
    backbone = backbones.build("mobilenetv2", 96)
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
