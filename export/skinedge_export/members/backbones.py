"""The mobile networks, and their ImageNet weights as timm publishes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from safetensors import SafetensorError
from safetensors.numpy import load_file

from skinedge.errors import SkinedgeError

from .layers import ConvUnit

MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


@dataclass(frozen=True)
class Block:
    units: list[ConvUnit]
    residual: bool = False


def _inverted_residuals(stages: list[tuple[int, int, int, int]]) -> Iterator[Block]:
    """MobileNetV2's pattern. A stage is (blocks, kernel size, stride, channels)."""
    relu = tf.nn.relu6
    yield Block([ConvUnit(("conv_stem", "bn1"), 3, 32, 3, 2, relu)])
    yield Block([
        ConvUnit(("blocks.0.0.conv_dw", "blocks.0.0.bn1"), 32, None, 3, 1, relu),
        ConvUnit(("blocks.0.0.conv_pw", "blocks.0.0.bn2"), 32, 16, 1, 1, None),
    ])  # fmt: skip
    width = 16
    for stage, (blocks, size, stride, channels) in enumerate(stages, 1):
        for index in range(blocks):
            at, wide = f"blocks.{stage}.{index}", 6 * width
            units = [
                ConvUnit((f"{at}.conv_pw", f"{at}.bn1"), width, wide, 1, 1, relu),
                ConvUnit((f"{at}.conv_dw", f"{at}.bn2"), wide, None, size, 1 if index else stride, relu),
                ConvUnit((f"{at}.conv_pwl", f"{at}.bn3"), wide, channels, 1, 1, None),
            ]
            yield Block(units, residual=index > 0)
            width = channels
    yield Block([ConvUnit(("conv_head", "bn2"), width, 1280, 1, 1, relu)])


def _mobilenetv4_small() -> Iterator[Block]:
    """Without the dense layer after the pooling, which is half of the weights and serves ImageNet."""
    relu = tf.nn.relu

    def source(name: str) -> tuple[str, str]:
        return f"blocks.{name}.conv", f"blocks.{name}.bn"

    def plain(at: str, inputs: int, filters: int, size: int, stride: int) -> Block:
        names = (f"blocks.{at}.conv", f"blocks.{at}.bn1")
        return Block([ConvUnit(names, inputs, filters, size, stride, relu)])

    yield Block([ConvUnit(("conv_stem", "bn1"), 3, 32, 3, 2, relu)])
    yield from (plain("0.0", 32, 32, 3, 2), plain("0.1", 32, 32, 1, 1))
    yield from (plain("1.0", 32, 96, 3, 2), plain("1.1", 96, 64, 1, 1))
    width = 64
    # A block is (first depthwise size, middle depthwise size, expansion); 0 leaves that one out.
    for stage, channels, blocks in (
        (2, 96, [(5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4)]),
        (3, 128, [(3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)]),
    ):
        for index, (first, middle, expansion) in enumerate(blocks):
            at, wide, stride = f"{stage}.{index}", expansion * width, 1 if index else 2
            units = [ConvUnit(source(f"{at}.dw_start"), width, None, first, 1, None)] if first else []
            units.append(ConvUnit(source(f"{at}.pw_exp"), width, wide, 1, 1, relu))
            if middle:
                units.append(ConvUnit(source(f"{at}.dw_mid"), wide, None, middle, stride, relu))
            units.append(ConvUnit(source(f"{at}.pw_proj"), wide, channels, 1, 1, None))
            yield Block(units, residual=index > 0)
            width = channels
    yield plain("4.0", width, 960, 1, 1)


@dataclass(frozen=True)
class Architecture:
    hub_name: str
    blocks: Callable[[], Iterator[Block]]


BACKBONES = {
    "mobilenetv2": Architecture(
        "timm/mobilenetv2_100.ra_in1k",
        lambda: _inverted_residuals(
            [(2, 3, 2, 24), (3, 3, 2, 32), (4, 3, 2, 64), (3, 3, 1, 96), (3, 3, 2, 160), (1, 3, 1, 320)]
        ),
    ),
    "efficientnet_lite0": Architecture(
        "timm/efficientnet_lite0.ra_in1k",
        lambda: _inverted_residuals(
            [(2, 3, 2, 24), (2, 5, 2, 40), (3, 3, 2, 80), (3, 5, 1, 112), (4, 5, 2, 192), (1, 3, 1, 320)]
        ),
    ),
    "mobilenetv4_small": Architecture("timm/mobilenetv4_conv_small.e2400_r224_in1k", _mobilenetv4_small),
}


class Backbone(keras.layers.Layer):
    """From (N, side, side, 3) values of 0 to 255, to (N, side / 32, side / 32, channels) features."""

    def __init__(self, architecture: str) -> None:
        super().__init__()
        self.hub_name = BACKBONES[architecture].hub_name
        self.blocks = list(BACKBONES[architecture].blocks())
        self.units = [unit for block in self.blocks for unit in block.units]
        self.channels = self.units[-1].channels
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = (x - MEAN) / DEVIATION
        for block in self.blocks:
            start = x
            for unit in block.units:
                x = unit(x, training=training)
            x = x + start if block.residual else x
        return x

    def named_weights(self) -> dict[str, keras.Variable]:
        return {name: weight for unit in self.units for name, weight in unit.named_weights().items()}

    def freeze(self, blocks: int) -> None:
        for block in self.blocks[:blocks]:
            for unit in block.units:
                unit.trainable = False

    def load_imagenet(self, folder: Path | None) -> None:
        """Take timm's weights, from the hub or from `folder`.

        At stride 2, PyTorch pads above and to the left, TensorFlow below and to the right. Turning
        every kernel by 180 degrees gives exactly timm's network for the turned picture, with no
        padding operators in the graph. A lesion has no upside.
        """
        path = _weights_file(self.hub_name, folder)
        try:
            published = load_file(path)
            for unit in self.units:
                for name, weight in unit.named_weights().items():
                    value = published[name]
                    if value.ndim == 4:
                        axes = (2, 3, 0, 1) if unit.depthwise else (2, 3, 1, 0)
                        value = value.transpose(axes)[::-1, ::-1].reshape(weight.shape)
                    weight.assign(value)
                unit.rescale()
        except (SafetensorError, KeyError, ValueError) as error:
            raise SkinedgeError(f"{path} does not hold the weights of {self.hub_name}: {error}") from error


def check_available(architecture: str, folder: Path | None, pretrained: bool) -> None:
    """Fail now, not after hours of training the members before this one."""
    if architecture not in BACKBONES:
        raise SkinedgeError(f"unknown backbone {architecture!r}: expected one of {', '.join(BACKBONES)}")
    if pretrained:
        _weights_file(BACKBONES[architecture].hub_name, folder)


def _weights_file(hub_name: str, folder: Path | None) -> Path:
    name = hub_name.partition("/")[2]
    if folder is not None:
        choices = [folder / f"{name}.safetensors", folder / name / "model.safetensors"]
        for path in choices:
            if path.is_file():
                return path
        raise SkinedgeError(f"no weights for {hub_name}: expected {choices[0]} or {choices[1]}")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(hub_name, "model.safetensors"))
    except Exception as error:  # The hub's client passes on whatever its HTTP library raises.
        raise SkinedgeError(
            f"cannot download {hub_name} from huggingface.co ({error}). Save its model.safetensors "
            f"as DIR/{name}.safetensors and pass --weights DIR"
        ) from error
