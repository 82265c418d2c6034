"""Measures how the time to read a data set grows with its size, the search for copies included.

    python benchmarks/datasets.py [PICTURES] [--side PIXELS]

It draws a data set of PICTURES (by default as many as HAM10000) and one of ten times as many, each with a
table of lesions and patients. Every twentieth picture is a turned and resaved copy under an unrelated name.
The pictures are small, so that decoding, which is linear anyway, does not hide the rest.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from skinedge_export.data.dataset import DataOptions, for_training
from skinedge_export.data.seen import Seen

CLASSES = ("nv", "nv", "nv", "mel", "bkl", "bcc")


def draw(folder, count, side):
    """Returns the names of the copies, each with its original's."""
    rng, rows, copies = np.random.default_rng(0), ["image_id,lesion_id,patient_id,dx"], {}
    spot = np.hypot(*np.mgrid[-1:1:24j, -1:1:24j])[..., None] < 0.6
    for number in range(count):
        name = f"IMG_{number:06}"
        if number % 20 < 19:
            label = CLASSES[number // 2 % len(CLASSES)]
            pixels = np.where(spot, (120, 80, 60), (220, 170, 160)) + rng.integers(-25, 25, (24, 24, 1))
            picture = Image.fromarray(pixels.astype(np.uint8)).resize((side, side * 3 // 4))
            rows.append(f"{name},L{number // 2},P{number // 4},{label}")
            picture.save(folder / f"{name}.jpg", quality=92)
        else:
            copies[name.lower()] = f"img_{number - 1:06}"
            rows.append(f"{name},,,{label}")
            picture.transpose(Image.Transpose(number % 7)).save(folder / f"{name}.jpg", quality=75)
    (folder / "labels.csv").write_text("\n".join(rows))
    return copies


def measure(count, side):
    with tempfile.TemporaryDirectory() as folder:
        copies = draw(Path(folder), count, side)
        start, clock = time.process_time(), time.perf_counter()
        dataset = for_training([Path(folder)], DataOptions())
        seconds, wall = time.process_time() - start, time.perf_counter() - clock
    start = time.process_time()
    seen = Seen.parse(Seen().plus(dataset.parts["train"], dataset.parts["validation"]).text().encode())
    leaks = sum(map(bool, seen.find(dataset.parts["test"])))
    checking = time.process_time() - start
    groups = {sample.id: sample.group for sample in dataset.samples}
    found = sum(groups[copy] == groups[original] for copy, original in copies.items())
    merged = len({number // 4 for number in range(count) if number % 20 < 19}) - len(set(groups.values()))
    print(
        f"{count:,} pictures: read in {wall:.1f} s, {seconds:.1f} core-s, "
        f"{1000 * seconds / count:.2f} core-ms each; "
        f"seen.txt written and checked in {checking:.1f} core-s; {found:,} of {len(copies):,} copies "
        f"found, {max(merged, 0)} groups merged wrongly, {leaks} test pictures seen"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", nargs="?", type=int, default=10_015)
    parser.add_argument("--side", type=int, default=96)
    arguments = parser.parse_args()
    for count in (arguments.pictures, 10 * arguments.pictures):
        measure(count, arguments.side)
