"""Compares the single files, and MediaPipe running one, with the runner.

    python benchmarks/phone.py DATA PHONE_EXPORT

DATA holds ham10000/images and ham10000_full_size/ (at 600x450).
"""

import sys
from pathlib import Path

import mediapipe as mp
import numpy as np

from skinedge import Classifier
from skinedge.files import walked
from skinedge.picture import load
from skinedge_export.targets.phone import loaded


def main(data, export):
    runner, labels = Classifier(), (export / "labels.txt").read_text().split()
    pictures = [load(path, 224).pixels for path in list(walked([data / "ham10000" / "images"]))[::20][:500]]
    expected = [(r.label or "unusable", r.refer is not False) for r in runner.classify_many(pictures)]
    for form in ("tflite", "onnx"):
        outputs = map(loaded((export / f"ensemble.{form}").read_bytes(), form), pictures)
        equal = [
            (labels[o["decision"].argmax()], o["refer"][0]) == e
            for o, e in zip(outputs, expected, strict=True)
        ]
        print(f"ensemble.{form}: the runner's label and referral for {np.mean(equal):.1%} of {len(equal)}")

    with mp.tasks.vision.ImageClassifier.create_from_model_path(str(export / "ensemble.tflite")) as model:
        equal = [
            model.classify(mp.Image.create_from_file(result.path))
            .classifications[0]
            .categories[0]
            .category_name
            == (result.label or "unusable")
            for result in runner.classify_many([data / "ham10000_full_size"])
        ]
    print(f"MediaPipe {mp.__version__}: the runner's label for {np.mean(equal):.1%} of {len(equal)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
