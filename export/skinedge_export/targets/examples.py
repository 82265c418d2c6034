"""Drawn pictures with the answers that an app must get for them.

A phone's arithmetic differs a little from ours, so a useful example lies far from every limit. Which
pictures do depends on the model, so they are searched for.
"""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from skinedge.bundle import Bundle
from skinedge.drawn import PIGMENTS, lesion, mask
from skinedge.picture import Pixels

from ..convert.verify import nudged
from .decision import output_labels

Outputs = dict[str, np.ndarray]
Model = Callable[[Pixels], Outputs]

CANDIDATES = 150
CLEAR = 2.0  # The log odds between malignancy and threshold at which the search is content.
CASES = ("referred", "not referred")
SKIN = (224, 166, 164)  # As a pigment, it draws no lesion.
BLOTCHES = ((45, 35, 40), (95, 100, 125), (110, 65, 45), (205, 150, 160))


@dataclass(frozen=True, eq=False)
class Example:
    pixels: Pixels
    outputs: Outputs
    threshold: float

    @property
    def case(self) -> str:
        if self.outputs["malignancy"][0] < 0:
            return "unusable"
        return "referred" if self.outputs["refer"][0] else "not referred"

    @property
    def answer(self) -> tuple[str, int, int]:
        return (
            self.case,
            int(self.outputs["decision"].argmax()),
            int(np.argmax(self.outputs.get("modality", 0))),
        )

    @property
    def margin(self) -> float:
        """The malignancy's log odds beyond the threshold, on the side of its case."""
        shares = np.clip([self.outputs["malignancy"][0], self.threshold], 1e-4, 1 - 1e-4)
        malignancy, threshold = np.log(shares / (1 - shares))
        return float(malignancy - threshold if self.case == "referred" else threshold - malignancy)


def example_files(bundle: Bundle, model: Model) -> dict[str, bytes]:
    """Four pictures and `expected.json`: referred, not referred, one more, and unusable."""

    def judged(pixels: Pixels) -> Example:
        outputs = model(pixels)
        modality = int(np.argmax(outputs.get("modality", 0)))
        return Example(pixels, outputs, bundle.voters(modality=modality).threshold)

    chosen = _search(judged, bundle.input_size)
    chosen.append(judged(chosen[0].pixels // 10))  # Too dark.
    written, expected, labels = {}, {}, output_labels(bundle)["decision"]
    for number, example in enumerate(chosen, 1):
        name, file = f"drawn-{number}.png", io.BytesIO()
        Image.fromarray(example.pixels).save(file, "PNG")
        written[name] = file.getvalue()
        expected[name] = {
            "case": example.case,
            "label": labels[example.outputs["decision"].argmax()],
            "threshold": round(example.threshold, 4),
            **{output: values.astype(float).round(4).tolist() for output, values in example.outputs.items()},
        }
    return written | {"expected.json": json.dumps(expected, indent=1).encode()}


def _search(judged: Callable[[Pixels], Example], size: int) -> list[Example]:
    """The clearest referred picture, the clearest that is not, and the clearest with yet another answer.

    Where the model gives a case to no drawn picture, another takes its place.
    """
    best: dict[tuple[str, int, int], Example] = {}
    tried = []
    for seed in range(CANDIDATES):
        tried.append(example := judged(_drawn(seed, size)))
        rival = best.get(example.answer)
        if example.case == "unusable" or (rival and rival.margin >= example.margin):
            continue
        if all(judged(copy).answer == example.answer for copy in nudged(example.pixels)):
            best[example.answer] = example
        clear = [found.case for found in best.values() if found.margin >= CLEAR]
        if len(clear) >= 3 and set(clear) == set(CASES):
            break
    ranked = sorted(best.values(), key=lambda example: -example.margin)
    ranked += sorted(tried, key=lambda example: (example.case == "unusable", -example.margin))
    first = [next((example for example in ranked if example.case == case), None) for case in CASES]
    others = (example for example in dict.fromkeys(ranked) if example not in first)
    return [example or next(others) for example in [*first, None]]


def _drawn(seed: int, size: int) -> Pixels:
    """A lesion of some colour and size, on skin of some tone."""
    rng = np.random.default_rng(seed)
    pigment = rng.normal(rng.choice(PIGMENTS) * rng.uniform(0.7, 1.3), 8).clip(10, 240)
    side, frame = int(size * rng.uniform(0.35, 1)), (size * 4 // 3, size)
    patch = lesion(seed, tuple(pigment), frame).resize((side, side))
    fading = Image.radial_gradient("L").point(lambda radius: 8 * (180 - radius)).resize((side, side))
    image = lesion(seed, SKIN, frame).resize((size, size))
    image.paste(patch, ((size - side) // 2,) * 2, fading)
    for blotch in range(seed % 2 * int(rng.integers(3, 9))):  # Many colours and no symmetry look malignant.
        width = int(side * rng.uniform(0.25, 0.7))
        corner = (size - width) / 2 + rng.uniform(-0.28, 0.28, 2) * side
        shade = lesion(seed + blotch + 1, BLOTCHES[rng.integers(len(BLOTCHES))], (96, 72)).resize(
            (width, width)
        )
        outline = mask(seed + blotch + 1, (96, 72)).convert("L").filter(ImageFilter.GaussianBlur(3))
        image.paste(shade, tuple(corner.astype(int).tolist()), outline.resize((width, width)))
    tone = rng.uniform(0.85, 1.05) * rng.normal(1, 0.04, 3)
    return (np.asarray(image) * tone).clip(0, 255).astype(np.uint8)
