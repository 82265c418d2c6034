"""Why a picture got its result: the lesion's outline, and where the members found the winning class."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from ..backends.session import Output
from ..bundle import Bundle
from ..picture import Picture, Source, load
from ..result import Result
from . import figure

_MAP_SIDE = 128  # Far finer than an activation map. The figure stretches it over the photo.


@dataclass(frozen=True)
class Explanation:
    """Unless the result's status is "ok", there is neither figure nor mask."""

    result: Result
    figure: Image.Image | None = None
    """The photo with the outline, the activation map, the probabilities and the votes."""
    _picture: Picture | None = field(default=None, repr=False)
    _lesion: Image.Image | None = field(default=None, repr=False)

    @cached_property
    def mask(self) -> Image.Image | None:
        """255 on the lesion and 0 elsewhere, at the upright photo's own size.

        None for a clinical photo, and without a segmenter.
        """
        if self._picture is None or self._lesion is None:
            return None
        left, top, right, bottom = map(round, self._picture.area())
        mask = Image.new("L", self._picture.frame)
        mask.paste(figure.region(self._lesion, (max(right - left, 1), max(bottom - top, 1))), (left, top))
        return mask

    @property
    def digest(self) -> bytes:
        """Of the pixels that were judged."""
        return hashlib.sha256(self._picture.pixels.tobytes()).digest() if self._picture else b""


def explained(
    bundle: Bundle,
    source: Source,
    result: Result,
    picture: Picture,
    outputs: Sequence[Output],
    outline: Output | None,
) -> Explanation:
    lesion = Image.fromarray(np.round(outline.scores * 255).astype(np.uint8)) if outline else None
    left, top, right, bottom = picture.area()
    photo = Image.fromarray(load(source, figure.PANEL[1]).pixels)
    photo = photo.resize(figure.fitted(right - left, bottom - top), Image.Resampling.BICUBIC)
    label = bundle.classes.index(result.label or "")
    seen = {member.name: member.crop / bundle.input_size or 1 for member in bundle.members}
    maps = {
        member.name: _evidence(output.extra, label, seen[member.name])
        for member, output in zip(result.members, outputs, strict=True)
        if output.extra is not None
    }
    return Explanation(result, figure.draw(bundle, result, photo, lesion, maps), picture, lesion)


def _evidence(activation: np.ndarray, label: int, seen: float) -> np.ndarray:
    """From (rows, columns, classes) logits: how far `label` stands above the classes' mean, from 0 to 1.

    The member has `seen` this share of the width and height, around the centre. The rest is 0.
    """
    lead = activation[..., label] - activation.mean(axis=-1)
    margin = int(_MAP_SIDE * (1 - seen) / 2)
    inner = _MAP_SIDE - 2 * margin
    smooth = np.asarray(Image.fromarray(lead).resize((inner, inner), Image.Resampling.BICUBIC))
    return np.pad(np.maximum(smooth, 0) / max(float(smooth.max()), 1e-6), margin)
