"""The mobile networks, and their ImageNet weights as timm publishes them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import tensorflow as tf

from skinedge.picture import Pixels

from ..storage import Arrays
from . import hub, quantize
from .base import DEVIATION, MEAN, Backbone
from .layers import Block, ConvUnit, level_ends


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


ARCHITECTURES = {
    "mobilenetv2": Architecture(
        "mobilenetv2_100.ra_in1k",
        lambda: _inverted_residuals(
            [(2, 3, 2, 24), (3, 3, 2, 32), (4, 3, 2, 64), (3, 3, 1, 96), (3, 3, 2, 160), (1, 3, 1, 320)]
        ),
    ),
    "efficientnet_lite0": Architecture(
        "efficientnet_lite0.ra_in1k",
        lambda: _inverted_residuals(
            [(2, 3, 2, 24), (2, 5, 2, 40), (3, 3, 2, 80), (3, 5, 1, 112), (4, 5, 2, 192), (1, 3, 1, 320)]
        ),
    ),
    "mobilenetv4_small": Architecture("mobilenetv4_conv_small.e2400_r224_in1k", _mobilenetv4_small),
}


class Mobile(Backbone):
    def __init__(self, architecture: str, levels: int) -> None:
        super().__init__()
        self.hub_name = ARCHITECTURES[architecture].hub_name
        blocks = list(ARCHITECTURES[architecture].blocks())
        self.ends = level_ends(blocks)[:levels]
        self.blocks = blocks[: self.ends[-1] + 1]
        self.units = [unit for block in self.blocks for unit in block.units]
        self.widths = [blocks[end].units[-1].channels for end in self.ends]
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        x, maps = (x - MEAN) / DEVIATION, []
        for block in self.blocks:
            start = x
            for unit in block.units:
                x = unit(x, training=training)
            x = x + start if block.residual else x
            maps.append(x)
        return [maps[end] for end in self.ends]

    def measure(self, batches: Iterable[Pixels], size: int) -> Arrays:
        return quantize.measure(self.blocks, batches, size)

    def constant(self, pixels: tf.Tensor, size: int, measured: Arrays | None) -> list[tf.Tensor]:
        maps = quantize.maps(self.blocks, pixels, size, measured)
        return [maps[end] for end in self.ends]

    def statistics(self) -> list[keras.Variable]:
        return [variable for unit in self.units if unit.trainable for variable in (unit.mean, unit.variance)]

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
        with hub.weights(self.hub_name, folder) as published:
            for unit in self.units:
                for name, weight in unit.named_weights().items():
                    value = published[name]
                    if value.ndim == 4:
                        axes = (2, 3, 0, 1) if unit.depthwise else (2, 3, 1, 0)
                        value = value.transpose(axes)[::-1, ::-1].reshape(weight.shape)
                    weight.assign(value)
                unit.rescale()
