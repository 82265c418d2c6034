"""Measures the gate on things from collections that it never saw. Debian has such collections:

    apt-get download tuxpaint-stamps-default mate-backgrounds lomiri-wallpapers-16.04 ukui-wallpapers
    for package in *.deb; do dpkg -x $package OBJECTS; done
    python benchmarks/objects.py OBJECTS

A cut-out is shown twice: on paper, and on the colour of skin. What is refused merely for being small or
grey is left out, because that says nothing of the network.
"""

import sys
from pathlib import Path

from PIL import Image

from skinedge import Classifier
from skinedge.files import walked

GROUNDS = {"on paper": (235, 233, 228), "on skin colour": (214, 170, 150)}
TRIVIAL = ("too small", "without colour")


def scenes(image):
    if image.getextrema()[3][0] == 255:
        yield "whole pictures", image
        return
    side = int(1.3 * max(image.size))
    for name, colour in GROUNDS.items():
        scene = Image.new("RGBA", (side, side), colour)
        scene.alpha_composite(image, ((side - image.width) // 2, (side - image.height) // 2))
        yield f"cut-outs {name}", scene


def main(folder):
    classifier, refused = Classifier(), {}
    for path in sorted({Path(path).resolve() for path in walked([folder])}):
        with Image.open(path) as image:
            for name, scene in scenes(image.convert("RGBA")):
                result = classifier.classify(scene.convert("RGB"))
                if result.status == "ok":
                    print(f"Accepted as {result.label}: {path.name}, {name}")
                if not (result.reason or "").startswith(TRIVIAL):
                    refused.setdefault(name, []).append(result.status == "unusable")
    for name, verdicts in refused.items():
        print(f"The gate refuses {name}: {sum(verdicts)} of {len(verdicts)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
