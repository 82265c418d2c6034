"""Times training at HAM10000's size and at ten times that, its input pipeline, `export` and `evaluate`.

    python benchmarks/training.py DATA [TIMES...]

DATA holds ham10000/. A larger dataset is its pictures again, as other files of other lesions; ten times
takes 17 GB of scratch space. The networks are tiny, so that all that grows with the data shows.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TINY = """
gate = { sizes = [32], epochs = 1, frozen_blocks = 15 }
[[members]]
name = "net"
kind = "cnn"
backbone = "mobilenetv4_small"
sizes = [32]
epochs = 1
frozen_blocks = 15
"""


def timed(title, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "skinedge", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    print(
        f"{title}: {time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} core-seconds, "
        f"peak {usage.ru_maxrss / 1e3:.0f} MB",
        flush=True,
    )


def multiplied(ham, times, folder):
    with (ham / "HAM10000_metadata.csv").open() as file:
        rows = list(csv.DictReader(file))
    folder.mkdir()
    lines = ["image_id,lesion_id,dx"]
    for copy in range(times):
        for row in rows:
            content = (ham / "images" / f"{row['image_id']}.jpg").read_bytes()
            (folder / f"{copy}-{row['image_id']}.jpg").write_bytes(content + bytes([copy]))
            lines.append(f"{copy}-{row['image_id']},{copy}-{row['lesion_id']},{row['dx']}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def pipeline(ham, scratch):
    from skinedge_export.data.dataset import DataOptions, Findings, read_datasets
    from skinedge_export.data.store import Part, PixelStore
    from skinedge_export.recipe import load_recipe
    from skinedge_export.training.cnn import task_of
    from skinedge_export.training.job import Job

    samples = read_datasets([ham], DataOptions(), Findings())[:1000]
    store = PixelStore(224, scratch)
    store.add(samples, Findings())
    part = Part(samples, np.zeros(len(samples), int), store)
    task = task_of(load_recipe("default").members[0], Job(1, part, part, 0, scratch, None))
    start = time.process_time()
    count = sum(task.batch(task.steps + step, 1)[0].shape[1] for step in range(50))
    print(f"The input pipeline: {count / (time.process_time() - start):.0f} pictures a core-second")


def main(ham, sizes, scratch):
    (scratch / "tiny.toml").write_text(TINY)
    for times in sizes:
        data = multiplied(ham, times, scratch / f"data-{times}")
        options = ["--recipe", scratch / "tiny.toml", "--out", scratch / f"run-{times}"]
        timed(f"train, {times} x HAM10000", "train", data, *options)
    timed("export", "export", "--out", scratch / "bundle")
    timed("evaluate", "evaluate", ham)
    pipeline(ham, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1], "ham10000"), list(map(int, sys.argv[2:])) or [1, 10], Path(folder))
