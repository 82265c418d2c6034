"""Times the shipped model beside its peers, in one run, taking turns.

    python benchmarks/speed.py FOLDER FLOAT32_BUNDLE

FOLDER holds 600x450 JPEGs. FLOAT32_BUNDLE is from `skinedge export --precision float32`.
MediaPipe is timed if it is installed.
"""

import compileall
import random
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pillow_heif
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from skinedge import Classifier, device
from skinedge.bundle import Bundle
from skinedge.text import table

# Children report their own peak: ru_maxrss would count the parent they were forked from.
MEMORY = """
import itertools, re, sys, skinedge
for _ in skinedge.Classifier().classify_many(itertools.repeat(sys.argv[1], int(sys.argv[2]))): pass
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6)
"""


def script(graphs, draft=False):
    """The pattern of TFLite's label_image.py. With `draft`, the floor: a reduced decode and bare invokes."""
    interpreters = [Interpreter(str(graph.files["tflite"].path)) for graph in graphs]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    ends = [(i, i.get_input_details()[0]["index"], i.get_output_details()[0]["index"]) for i in interpreters]

    def classify(path):
        image = Image.open(path)
        if draft:
            image.draft("RGB", (224, 224))
        batch = np.asarray(image.convert("RGB").resize((224, 224)))[None]
        for interpreter, source, sink in ends:
            interpreter.set_tensor(source, batch)
            interpreter.invoke()
            interpreter.get_tensor(sink).argmax()

    return classify


def mediapipe(graph):
    import mediapipe as mp

    model = mp.tasks.vision.ImageClassifier.create_from_model_path(str(graph.files["tflite"].path))
    return lambda path: model.classify(mp.Image.create_from_file(str(path)))


def race(sides, inputs):
    """Each side's median milliseconds. The order varies, since a side inherits the last one's caches."""
    times, rng = {name: [] for name in sides}, random.Random(0)
    for item in [inputs[0], *inputs]:
        for name, side in rng.sample(list(sides.items()), len(sides)):
            start = time.perf_counter()
            side(item)
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def enlarged(source, path, size):
    """With sensor noise, or it would decode faster than a photo does."""
    pixels = np.asarray(Image.open(source).resize(size)).astype(np.int16)
    pixels += np.random.default_rng(0).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    image.save(
        path, **({"enc_params": {"preset": "ultrafast"}} if path.suffix == ".heic" else {"quality": 92})
    )
    return path


def main(folder, float_bundle, scratch):
    pillow_heif.register_heif_opener()
    small, shipped, floats = sorted(Path(folder).glob("*.jpg")), Bundle(), Bundle(float_bundle)
    ours, usual = Classifier(), script(floats.members[:1])
    sides = {
        "skinedge": ours.classify,
        "skinedge, one thread": Classifier(threads=1).classify,
        "floor, one thread": script([*shipped.members, shipped.gate], draft=True),
        "usual script, same members as float32": script(floats.members),
        "usual script, one float32 MobileNetV2": usual,
    }
    if find_spec("mediapipe"):
        sides["MediaPipe, one int8 MobileNetV2"] = mediapipe(shipped.members[0])
    large = [enlarged(path, scratch / f"{path.stem}.jpg", (4000, 3000)) for path in small[:3]]
    columns = race(sides, (small * 120)[:120]), race(sides, large * 10)
    print(device.name(), device.versions())
    print(
        table(
            [["ms a picture", "600x450", "12 MP"], *([n, *(f"{c[n]:.1f}" for c in columns)] for n in sides)]
        )
    )

    for suffix in ("png", "heic"):
        path = enlarged(small[0], scratch / f"large.{suffix}", (4000, 3000))
        print(f"12 MP {suffix}, ms:", race({"skinedge": ours.classify, "usual script": usual}, [path] * 3))
    batch = {
        "skinedge": lambda paths: list(ours.classify_many(paths)),
        "usual script": lambda p: list(map(usual, p)),
    }
    print(
        "Folder, pictures a second:",
        {n: 1e5 / ms for n, ms in race(batch, [(small * 100)[:100]] * 3).items()},
    )
    compileall.compile_dir(Path(device.__file__).parent, quiet=1)  # As pip does, except in a checkout.
    commands = {
        "skinedge classify": [Path(sys.executable).with_name("skinedge"), "classify", small[0]],
        "imports alone": [sys.executable, "-c", "import numpy, PIL.Image, click, ai_edge_litert.interpreter"],
    }
    runs = {n: lambda _, c=c: subprocess.run(c, capture_output=True, check=True) for n, c in commands.items()}
    print("Whole process, ms:", race(runs, range(30)))
    huge = enlarged(small[0], scratch / "huge.jpg", (8000, 6000))
    for path, count in ((huge, 1), (small[0], 100), (small[0], 10_000)):
        peak = float(subprocess.check_output([sys.executable, "-c", MEMORY, path, str(count)]))
        print(f"Peak memory, {count:,} x {Image.open(path).size}: {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:], Path(scratch))
