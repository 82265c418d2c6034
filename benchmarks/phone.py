"""Compares a phone export's files, and MediaPipe running one, with the runner.

    python benchmarks/phone.py PHONE_EXPORT PICTURES...

It takes up to 500 pictures, spread evenly over the folders. Times are CPU time for a framed picture.
"""

import sys
import time
from pathlib import Path

import mediapipe as mp
import numpy as np

from skinedge import Classifier
from skinedge.bundle import Bundle
from skinedge.files import walked
from skinedge.picture import load
from skinedge_export.convert.verify import BACKENDS
from skinedge_export.targets import phone


def main(export, *folders):
    bundle, paths = Bundle(export), list(walked(folders))
    paths = paths[:: -(-len(paths) // 500)]
    pictures = [load(path, bundle.input_size).pixels for path in paths]
    for (name, form), files in phone.PIPELINES.items():
        if not (export / files[0]).exists():
            continue
        contents = [(export / file).read_bytes() for file in files]
        model = phone.loaded(*contents) if form == "tflite" else phone.loaded_onnx(*contents)
        equal, drift = phone.agreement(bundle, model, BACKENDS[form], pictures)
        start = time.process_time()
        for pixels in pictures:
            model(pixels)
        ms = (time.process_time() - start) * 1000 / len(pictures)
        print(f"{name}.{form}: the runner's answer for {equal.mean():.1%} of {len(equal)}")
        print(f"  drift {drift:.4f}, {ms:.1f} ms")

    with (
        mp.tasks.vision.ImageClassifier.create_from_model_path(str(export / "ensemble.tflite")) as model,
        Classifier(export) as runner,
    ):
        equal = []
        for result in runner.classify_many(paths):
            decision = model.classify(mp.Image.create_from_file(result.path)).classifications[0]
            equal.append(decision.categories[0].category_name == (result.label or "unusable"))
    print(f"MediaPipe {mp.__version__}, resizing by itself: the runner's label for {np.mean(equal):.1%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
