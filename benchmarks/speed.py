"""Times skinedge beside the usual script, in one run, taking turns.

    python benchmarks/speed.py FOLDER FLOAT32_BUNDLE [BUNDLE]

FOLDER holds 600x450 JPEGs. Early exit depends on the pictures, so give it a hundred or more test pictures.
FLOAT32_BUNDLE is from `skinedge export --precision float32`: its first member is the usual script's network.
BUNDLE is the one to time, by default the shipped one. MediaPipe is timed if it is installed.
"""

import compileall
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pillow_heif
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from skinedge import Classifier, device
from skinedge.bundle import Bundle
from skinedge.explain.folder import save_into
from skinedge.text import table

USUAL = "usual script, one float32 network"
# Children report their own peak: ru_maxrss would count the parent they were forked from.
MEMORY = """
import re, sys, skinedge
from concurrent.futures import ThreadPoolExecutor
bundle, path, count, threads = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
classifier = skinedge.Classifier(bundle)
shared = ThreadPoolExecutor(threads).map(classifier.classify, [path] * count) if threads > 1 else None
for _ in shared or classifier.classify_many([path] * count): pass
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6)
"""


def script(graphs, draft=False):
    """The pattern of TFLite's label_image.py. With `draft`, the floor: a reduced decode and bare invokes."""
    size = (graphs[0].input_size,) * 2
    interpreters = [Interpreter(str(graph.files["tflite"].path)) for graph in graphs]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    ends = [(i, i.get_input_details()[0]["index"], i.get_output_details()[0]["index"]) for i in interpreters]

    def classify(path):
        image = Image.open(path)
        if draft:
            image.draft("RGB", size)
        batch = np.asarray(image.convert("RGB").resize(size))[None]
        for interpreter, source, sink in ends:
            interpreter.set_tensor(source, batch)
            interpreter.invoke()
            interpreter.get_tensor(sink).argmax()

    return classify


def mediapipe(graph, stack):
    import mediapipe as mp

    model = mp.tasks.vision.ImageClassifier.create_from_model_path(str(graph.files["tflite"].path))
    stack.enter_context(model)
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


def show(title, times, pictures=1):
    rows = [[name, f"{ms / pictures:.1f}", f"{times[USUAL] / ms:.2f}x"] for name, ms in times.items()]
    print(f"\n{table([[title, 'ms a picture', 'speed'], *rows])}", flush=True)


def repeated(items, count):
    return list(islice(cycle(items), count))


def enlarged(source, path, size):
    """With sensor noise, or it would decode faster than a photo does."""
    pixels = np.asarray(Image.open(source).resize(size)).astype(np.int16)
    pixels += np.random.default_rng(0).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
    options = {"enc_params": {"preset": "ultrafast"}} if path.suffix == ".heic" else {"quality": 92}
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, **options)
    return path


def single_pictures(small, bundle, floats, scratch, stack):
    ours = Classifier(bundle.folder)
    sides = {
        "skinedge": ours.classify,
        "skinedge, early exit": Classifier(bundle.folder, early_exit=True).classify,
        "skinedge, one thread": Classifier(bundle.folder, threads=1).classify,
        "floor, one thread": script([*bundle.members, bundle.gate], draft=True),
        "usual script, same members as float32": script(floats.members),
        USUAL: script(floats.members[:1]),
    }
    if find_spec("mediapipe"):
        sides["MediaPipe, one int8 network"] = mediapipe(bundle.members[0], stack)
    show("One 600x450 JPEG", race(sides, repeated(small, 120)))
    large = [enlarged(path, scratch / f"{path.stem}.jpg", (4000, 3000)) for path in small[:3]]
    show("One 12-megapixel JPEG", race(sides, repeated(large, 15)))
    for suffix in ("png", "heic"):
        path = enlarged(small[0], scratch / f"large.{suffix}", (4000, 3000))
        show(
            f"One 12-megapixel {suffix.upper()}", race({n: sides[n] for n in ("skinedge", USUAL)}, [path] * 3)
        )


def folders(small, bundle, floats, scratch):
    ours, quick = Classifier(bundle.folder), Classifier(bundle.folder, early_exit=True)
    usual, paths = script(floats.members[:1]), repeated(small, 200)
    sides = {
        "skinedge": lambda paths: list(ours.classify_many(paths)),
        "skinedge, early exit": lambda paths: list(quick.classify_many(paths)),
        USUAL: lambda paths: list(map(usual, paths)),
    }
    show("A folder", race(sides, [paths] * 5), len(paths))
    pairs = list(zip(ours.classify_many(small[:200]), quick.classify_many(small[:200]), strict=True))
    early, labels, referrals = np.mean(
        [(len(b.members) < len(a.members), a.label == b.label, a.refer == b.refer) for a, b in pairs], axis=0
    )
    print(
        f"Of {len(pairs)} pictures {early:.0%} end early. Same label {labels:.1%}, referral {referrals:.1%}."
    )
    sides = {
        "skinedge, lesions of 3 views": lambda paths: [
            ours.classify_lesion(paths[start : start + 3]) for start in range(0, len(paths), 3)
        ],
        "skinedge, explained": lambda paths: list(save_into(scratch, ours.explain_many(paths), ours.threads)),
        USUAL: sides[USUAL],
    }
    show("--lesion and --explain", race(sides, [paths[:30]] * 3), 30)


def processes(small, bundle, scratch):
    compileall.compile_dir(Path(device.__file__).parent, quiet=1)  # As pip does, except in a checkout.
    commands = {
        "ours": [Path(sys.executable).with_name("skinedge"), "classify", small[0], "--bundle", bundle.folder],
        "bare": [sys.executable, "-c", "import numpy, PIL.Image, click, ai_edge_litert.interpreter"],
    }
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    runs = {
        name: lambda _, command=command: subprocess.run(
            command, capture_output=True, check=True, env=environment
        )
        for name, command in commands.items()
    }
    ours, bare = race(runs, range(20)).values()
    print(f"\nA whole process: {ours:.0f} ms, {ours / bare:.2f} times the {bare:.0f} ms of its bare imports")
    huge = enlarged(small[0], scratch / "huge.jpg", (8000, 6000))
    for path, count, threads in ((huge, 1, 1), (small[0], 100, 1), (small[0], 2000, 1), (small[0], 512, 256)):
        arguments = map(str, (bundle.folder, path, count, threads))
        peak = subprocess.run(
            [sys.executable, "-c", MEMORY, *arguments], capture_output=True, check=True
        ).stdout
        print(f"Peak memory, {count:,} x {Image.open(path).size}, {threads} callers: {float(peak):.0f} MB")


def main(folder, float_bundle, bundle=None):
    pillow_heif.register_heif_opener()
    small, timed, floats = sorted(Path(folder).glob("*.jpg")), Bundle(bundle), Bundle(float_bundle)
    print(device.name(), device.versions(), f"model {timed.model}")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        single_pictures(small, timed, floats, Path(scratch), stack)
        folders(small, timed, floats, Path(scratch))
        processes(small, timed, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
