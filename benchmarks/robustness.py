"""Measures what `skinedge evaluate` does not: int8 against float32, stability, and the gate.

    python benchmarks/robustness.py DATA FLOAT32_BUNDLE

DATA holds ham10000/, ham10000_full_size/ (at 600x450), isic2016/, isic2017/, pad_ufes_20/ and not_lesions/.
Pictures that the shipped model was trained or tuned on are left out, except for stability.
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from skinedge import Classifier
from skinedge.files import walked
from skinedge_export.data.dataset import DataOptions, Findings, read_datasets, read_unlabelled
from skinedge_export.data.diagnoses import is_malignant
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

    def new(samples):
        return unseen(samples, gated.bundle, Findings())

    ham = new(read_datasets([data / "ham10000"], DataOptions(), Findings()))
    paths = [sample.path for sample in ham]
    equal = labels(ungated, paths) == labels(Classifier(float_bundle, gate=False), paths)
    print(f"int8 against float32: {equal.mean():.1%} equal labels of {len(equal)}")

    full = list(walked([data / "ham10000_full_size"]))
    before = labels(ungated, full)
    for name, change in CHANGES.items():
        equal = labels(ungated, (change(Image.open(path)) for path in full)) == before
        print(f"{name}: {equal.mean():.1%} equal labels of {len(equal)}")

    for name, samples in {
        "HAM10000": ham,
        "HAM10000, malignant": [sample for sample in ham if is_malignant(sample.label)],
        "other clinics": new(
            read_datasets([data / "isic2016", data / "isic2017"], DataOptions(), Findings())
        ),
        "clinical photos": new(read_unlabelled([data / "pad_ufes_20"], "clinical", Findings())),
        "ordinary photos": new(read_unlabelled([data / "not_lesions"], "other", Findings())),
    }.items():
        accepted = [result.status == "ok" for result in gated.classify_many(s.path for s in samples)]
        print(f"The gate accepts {name}: {sum(accepted)} of {len(accepted)} ({np.mean(accepted):.1%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
