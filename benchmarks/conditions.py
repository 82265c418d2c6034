"""Measures how many referrals a change in how the picture was taken loses.

    python benchmarks/conditions.py DATA SPLIT [BUNDLE] [--part validation] [--lesions 300]

DATA holds data sets, each in a folder. Of malignant pictures that the model refers, a change loses those
that the gate still accepts but that are no longer referred. The changes are drawn here on the whole picture,
by other code than the augmentation's.
"""

import argparse
import io
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from skinedge import Classifier
from skinedge_export.data.dataset import DataOptions, for_training


def gains(*factors):
    return lambda image, rng: Image.fromarray((np.asarray(image) * factors).clip(0, 255).astype(np.uint8))


def border(share, colour):
    return lambda image, rng: ImageOps.expand(image, tuple(int(share * side) for side in image.size), colour)


def screenshot(image, rng):
    screen = Image.new("RGB", (image.width + 40, 2 * image.width), (38, 38, 40))
    screen.paste(image, (20, image.width // 2))
    return screen


def painted(image, colour, blur, draw):
    mask = Image.new("L", (2 * image.width, 2 * image.height))
    draw(ImageDraw.Draw(mask), np.array(mask.size))
    mask = mask.reduce(2).filter(ImageFilter.GaussianBlur(blur * image.width))
    return Image.composite(Image.new("RGB", image.size, colour), image, mask)


def hairs(image, rng):
    def draw(pen, size):
        for _ in range(rng.integers(10, 26)):
            angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.03), 0.04, 40))
            steps = np.column_stack([np.cos(angles), np.sin(angles)]) * size[0] / 50
            points = rng.random(2) * size + np.cumsum(steps, axis=0) - steps.sum(axis=0) / 2
            pen.line(points.ravel().tolist(), 230, max(1, int(size[0] * rng.uniform(0.002, 0.006))))

    return painted(image, (35, 25, 20), 0.001, draw)


def spots(colour, radius, reach, blur):
    def change(image, rng):
        def draw(pen, size):
            for angle in rng.uniform(0, 2 * np.pi, 5):
                centre = size * (0.5 + rng.uniform(*reach) * np.array([np.cos(angle), np.sin(angle)]))
                pen.circle(centre.tolist(), radius * size[0], 220)

        return painted(image, colour, blur, draw)

    return change


def surround(image, rng):
    def draw(pen, size):
        pen.rectangle([0, 0, *size.tolist()], 255)
        pen.circle((size / 2).tolist(), 0.49 * size.min(), 0)

    return painted(image, (45, 45, 48), 0.004, draw)


def farther(image, rng):
    """A third of the size, amid skin of the rim's colour with some grain."""
    pixels, small = np.asarray(image), image.reduce(3)
    skin = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    scene = Image.fromarray(rng.normal(skin, 3, pixels.shape).clip(0, 255).astype(np.uint8))
    edge = ImageOps.expand(ImageOps.crop(Image.new("L", small.size, 255), 6), 6).filter(
        ImageFilter.BoxBlur(5)
    )
    scene.paste(small, small.size, edge)
    return scene


CHANGES = {
    "saved again": lambda image, rng: image,
    "red and blue swapped": lambda image, rng: Image.merge("RGB", image.split()[::-1]),
    "a white border of 25%": border(0.25, "white"),
    "a white border of 12%": border(0.12, "white"),
    "skin tinted much darker": gains(0.55, 0.42, 0.35),
    "skin tinted darker": gains(0.78, 0.68, 0.6),
    "10 to 25 hairs": hairs,
    "three times as far away": farther,
    "a dark grey surround": surround,
    "cool light": gains(0.8, 1, 1.3),
    "a screenshot on dark grey": screenshot,
    "ink marks": spots((80, 40, 130), 0.03, (0.35, 0.45), 0.004),
    "glare": spots((255, 255, 255), 0.025, (0, 0.35), 0.008),
}


def changed(path, change, rng):
    with Image.open(path) as image:
        file = io.BytesIO()
        change(ImageOps.contain(image.convert("RGB"), (600, 600)), rng).save(file, "JPEG", quality=92)
    return file.getvalue()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("split", type=Path)
    parser.add_argument("bundle", nargs="?")
    parser.add_argument("--part", default="test")
    parser.add_argument("--lesions", type=int, default=300)
    options = parser.parse_args()
    folders = sorted(path for path in options.data.iterdir() if path.is_dir())
    samples = for_training(folders, DataOptions(split=options.split)).parts[options.part]
    random.Random(0).shuffle(samples)
    paths = list({sample.lesion: sample.path for sample in samples if sample.malignant}.values())
    classifier = Classifier(options.bundle)
    paths = [
        path for path, result in zip(paths, classifier.classify_many(paths), strict=True) if result.refer
    ]
    paths = random.Random(0).sample(paths, min(len(paths), options.lesions))
    print(f"Of {len(paths)} malignant lesions that are referred:")
    for name, change in CHANGES.items():
        rng = np.random.default_rng(0)
        answers = [r.refer for r in classifier.classify_many(changed(path, change, rng) for path in paths)]
        lost, refused = (answers.count(answer) / len(paths) for answer in (False, None))
        print(f"{name}: {lost:.1%} lost, {refused:.1%} refused")


if __name__ == "__main__":
    main()
