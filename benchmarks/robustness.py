"""Measures what `skinedge evaluate` does not: int8 against float32, stability, and the gate on other photos.

    python benchmarks/robustness.py DATA FLOAT32_BUNDLE

DATA holds ham10000_full_size/ (validation and test pictures at 600x450) and not_lesions/. The photos
that the gate was trained on are left out.
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from skinedge import Classifier
from skinedge.files import walked
from skinedge_export.data.dataset import Findings, read_unlabelled
from skinedge_export.data.seen import unseen


def labels(classifier, pictures):
    return np.array([result.label for result in classifier.classify_many(pictures)])


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def resized(width, method):
    return lambda image: saved(image.resize((width, width * 3 // 4), method), "JPEG", quality=95)


CHANGES = {
    "JPEG quality 85": lambda image: saved(image, "JPEG", quality=85),
    "400 px, bilinear": resized(400, Image.Resampling.BILINEAR),
    "300 px, Lanczos": resized(300, Image.Resampling.LANCZOS),
    "900 px, bilinear": resized(900, Image.Resampling.BILINEAR),
    "2000 px, bicubic": resized(2000, Image.Resampling.BICUBIC),
}


def main(data, float_bundle):
    gated, ungated = Classifier(), Classifier(gate=False)
    full = list(walked([data / "ham10000_full_size"]))
    before = labels(ungated, full)
    equal = labels(Classifier(float_bundle, gate=False), full) == before
    print(f"int8 against float32: {equal.mean():.1%} equal labels of {len(equal)}")
    for name, change in CHANGES.items():
        equal = labels(ungated, (change(Image.open(path)) for path in full)) == before
        print(f"{name}: {equal.mean():.1%} equal labels of {len(equal)}")
    photos = unseen(read_unlabelled([data / "not_lesions"], "other", Findings()), gated.bundle, Findings())
    accepted = [result.status == "ok" for result in gated.classify_many(photo.path for photo in photos)]
    print(f"The gate accepts ordinary photos: {sum(accepted)} of {len(accepted)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
