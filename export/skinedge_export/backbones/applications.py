"""The large networks of the papers, from `keras.applications`. Their int8 is of the weights only."""

import contextlib
import math
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras import applications

from skinedge.errors import SkinedgeError

from ..storage import Arrays
from . import hub
from .base import DEVIATION, MEAN, MOMENTUM, Backbone, constant


def _centred(x: tf.Tensor) -> tf.Tensor:
    return x / 127.5 - 1


def _standardised(x: tf.Tensor) -> tf.Tensor:
    return (x - MEAN) / DEVIATION


def _alexnet(input_shape: tuple[int, ...], **_: Any) -> keras.Model:
    """Its five convolutions, with batch normalisation for the local kind. Keras has no AlexNet."""
    x = picture = keras.Input(input_shape)
    for index, (filters, size) in enumerate([(96, 11), (256, 5), (384, 3), (384, 3), (256, 3)]):
        x = keras.layers.Conv2D(filters, size, 1 if index else 4, "same", use_bias=False)(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
        if index in (0, 1, 4):
            x = keras.layers.MaxPooling2D(3, 2, "same")(x)
    return keras.Model(picture, x)


def _as_torchvisions(model: keras.Model) -> keras.Model:
    """The network that timm's weights were trained in.

    Keras's ResNet50 strides one layer sooner. Its InceptionV3 has no scale in its normalisation, and leaves
    the padding out of averages.
    """
    padded = set()

    def changed(layer: keras.layers.Layer) -> keras.layers.Layer:
        settings = layer.get_config()
        if "epsilon" in settings:
            settings["scale"] = True
        if model.name == "resnet50" and (match := re.fullmatch(r"conv[345]_block1_([12])_conv", layer.name)):
            settings["strides"] = (int(match[1]),) * 2
        averages = isinstance(layer, keras.layers.AveragePooling2D)
        if settings.get("padding") == "same" and (averages or settings["strides"] == (2, 2)):
            settings["padding"] = "valid"
            padded.add(layer.name)
        return type(layer).from_config(settings)

    def called(layer: keras.layers.Layer, x: Any, **options: Any) -> Any:
        return layer(keras.layers.ZeroPadding2D()(x) if layer.name in padded else x, **options)

    return keras.models.clone_model(model, clone_function=changed, call_function=called)


@dataclass(frozen=True)
class Architecture:
    model: Callable[..., keras.Model]
    prepare: Callable[[tf.Tensor], tf.Tensor] = _centred
    hub_name: str | None = None
    """timm's weights. Without, Keras's own."""
    sorted_as: Mapping[str, str] = field(default_factory=dict)
    """Replacements after which timm's names for the layers sort as Keras's do."""
    least_size: int = 32


ARCHITECTURES = {
    "alexnet": Architecture(_alexnet),
    "vgg16": Architecture(applications.VGG16, applications.vgg16.preprocess_input),
    "vgg19": Architecture(applications.VGG19, applications.vgg19.preprocess_input),
    "resnet50": Architecture(
        applications.ResNet50,
        _standardised,
        "resnet50.a1_in1k",
        {"downsample.0": "conv0", "downsample.1": "bn0"},
    ),
    "resnet50v2": Architecture(applications.ResNet50V2),
    "densenet121": Architecture(
        applications.DenseNet121,
        _standardised,
        "densenet121.ra_in1k",
        {"norm5": "a", "conv0": "b", "norm0": "b"},
    ),
    "densenet201": Architecture(applications.DenseNet201, _standardised),
    "inception_v3": Architecture(
        applications.InceptionV3, _centred, "inception_v3.tv_in1k", {"5x5": "2x2"}, least_size=96
    ),
    "inception_resnet_v2": Architecture(applications.InceptionResNetV2, least_size=96),
    "xception": Architecture(applications.Xception, least_size=96),
    "nasnet_large": Architecture(applications.NASNetLarge),
}


class Application(Backbone):
    def __init__(self, name: str, size: int, levels: int) -> None:
        super().__init__()
        self.architecture, self.size, self.title = ARCHITECTURES[name], size, name
        whole = self.architecture.model(include_top=False, weights=None, input_shape=(size, size, 3))
        if self.architecture.hub_name:
            whole = _as_torchvisions(whole)
        # A small map with its padding would pass for a level of its own.
        layers = [layer for layer in whole.layers if not isinstance(layer, keras.layers.ZeroPadding2D)]
        ends = {self._level(layer): layer.output for layer in layers}
        maps = [ends[level] for level in sorted(ends) if level][:levels]
        self.model = keras.Model(whole.input, maps)
        self.widths = [map_.shape[-1] for map_ in maps]
        self._whole = lambda: whole  # Not as an attribute, or Keras would count its weights as ours.
        for norm in _of_kind(self.model, keras.layers.BatchNormalization):
            norm.momentum = MOMENTUM
        self.built = True

    def _level(self, layer: keras.layers.Layer) -> int:
        return round(math.log2(self.size / layer.output.shape[1]))

    def call(self, x: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        return list(self.model(self.architecture.prepare(x), training=training))

    def named_weights(self) -> dict[str, keras.Variable]:
        """By position, because Keras numbers unnamed layers anew in each process."""
        return {f"{index}.{weight.name}": weight for index, weight in enumerate(self.model.weights)}

    def statistics(self) -> list[keras.Variable]:
        norms = [norm for norm in _of_kind(self.model, keras.layers.BatchNormalization) if norm.trainable]
        return [variable for norm in norms for variable in (norm.moving_mean, norm.moving_variance)]

    def freeze(self, blocks: int) -> None:
        """Here a block is a level."""
        for layer in self.model.layers:
            layer.trainable = not blocks or self._level(layer) > blocks

    def load_imagenet(self, folder: Path | None) -> None:
        architecture, whole = self.architecture, self._whole()
        if not architecture.hub_name:
            whole.set_weights(published(self.title, self.size, folder).get_weights())
            return
        with hub.weights(architecture.hub_name, folder) as arrays:

            def modules(suffix: str, dimensions: int) -> list[str]:
                names = [name for name in arrays if name.endswith(suffix) and arrays[name].ndim == dimensions]
                names = [name.removesuffix(suffix) for name in names]
                return sorted(names, key=lambda name: _natural(name, architecture.sorted_as))

            for layer, at in zip(_of_kind(whole, keras.layers.Conv2D), modules(".weight", 4), strict=True):
                layer.kernel.assign(arrays[f"{at}.weight"].transpose(2, 3, 1, 0))
            norms = _of_kind(whole, keras.layers.BatchNormalization)
            for layer, at in zip(norms, modules(".running_var", 1), strict=True):
                parts = ("weight", "bias", "running_mean", "running_var")
                layer.set_weights([arrays[f"{at}.{part}"] for part in parts])

    def constant(self, pixels: tf.Tensor, size: int, measured: Arrays | None) -> list[tf.Tensor]:
        x = tf.cast(pixels, tf.float32)
        x = x if size == pixels.shape[1] else tf.image.resize(x, (size, size))
        return list(constant(self.model)(self.architecture.prepare(x)))


def published(name: str, size: int, folder: Path | None) -> keras.Model:
    """The network with Keras's ImageNet weights, which Keras downloads once."""
    if name == "alexnet":
        raise SkinedgeError("alexnet has no published weights here: give it pretrained = false")
    source = "imagenet" if folder is None else str(folder / f"{name}.h5")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return ARCHITECTURES[name].model(include_top=False, weights=source, input_shape=(size, size, 3))
    except Exception as error:  # Keras raises a bare one when a download fails.
        raise SkinedgeError(
            f"cannot get the ImageNet weights of {name} ({' '.join(str(error).split())}). Save Keras's file "
            f"without the top as DIR/{name}.h5 and pass --weights DIR, or choose another backbone, or ask "
            "for random weights with --set pretrained=false"
        ) from error


def _of_kind(model: keras.Model, kind: type) -> list[Any]:
    return sorted(
        (layer for layer in model.layers if type(layer) is kind), key=lambda x: _natural(x.name, {})
    )


def _natural(name: str, replacements: Mapping[str, str]) -> list[str]:
    """A key by which block2 comes before block10."""
    for old, new in replacements.items():
        name = name.replace(old, new)
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
