"""Timing each stage and member of one classifier, for `skinedge bench`."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from . import device
from .classifier import Classifier
from .errors import SkinedgeError
from .picture import Source


def measure(pictures: Sequence[Source], runs: int, **model: Any) -> dict[str, Any]:
    thermometer = device.Thermometer()
    start = time.perf_counter()
    classifier = Classifier(**model)
    load_ms = (time.perf_counter() - start) * 1000
    times: dict[str, list[float]] = defaultdict(list)
    for picture in islice(cycle(pictures), 1 + runs):
        result = classifier.classify(picture)
        if result.status == "error":
            raise SkinedgeError(f"{result.path}: {result.reason}")
        for name, ms in result.timing_ms.items():
            times[name].append(ms)
    start = time.perf_counter()
    for _ in classifier.classify_many(islice(cycle(pictures), runs)):
        pass
    rate = runs / (time.perf_counter() - start)

    graphs = {sessions.graph.name: sessions for sessions in classifier.sessions}
    stages = []
    for name in ("decode", *graphs, "total"):
        first, *rest = times[name] or [np.nan]
        if not rest and classifier.early_exit and name != classifier.members[0].name:
            continue  # The first member settled these pictures.
        stage = {
            "name": name,
            "backend": None,
            "threads": classifier.threads if name == "total" else 1,
            "bytes": None,
        }
        if sessions := graphs.get(name):
            stage.update(backend=sessions.backend, threads=classifier.threads_per_graph, bytes=sessions.bytes)
        if not rest:
            raise SkinedgeError("the pictures are too small to reach the members: give others, or --no-gate")
        median, p90, p99 = np.quantile(rest, [0.5, 0.9, 0.99]).round(3).tolist()
        stages.append(stage | {"first_ms": first, "median_ms": median, "p90_ms": p90, "p99_ms": p99})
    return {
        "backend": model["backend"],
        "threads": classifier.threads,
        "runs": runs,
        "load_ms": round(load_ms, 1),
        "stages": stages,
        "pictures_per_second": round(rate, 1),
        "peak_memory_mb": device.peak_memory_mb(),
        "celsius": thermometer.celsius(),
        "throttled": thermometer.throttled(),
    }
