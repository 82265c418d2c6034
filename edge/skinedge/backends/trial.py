"""Trying a graph on an accelerator, in a process of its own, so that a driver's crash is only an answer."""

import hashlib
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ..bundle import Bundle, Graph
from ..device import cache_folder
from ..drawn import lesion
from ..errors import BackendError, SkinedgeError
from ..picture import load
from . import gpu, onnx
from .litert import CpuSession
from .session import Sessions

GPU = "gpu"  # LiteRT's. Any other accelerator is the name of an ONNX Runtime provider.
TIMEOUT_SECONDS = 120
TOLERANCE = 0.08  # In a probability. An accelerator rounds int8 graphs differently from the CPU.


@dataclass(frozen=True)
class Trial:
    """`failure` is why the accelerator cannot run the graph, or None."""

    failure: str | None
    ms: float = 0
    cpu_ms: float = 0

    @property
    def faster(self) -> bool:
        return self.failure is None and self.ms < 0.9 * self.cpu_ms


def trial(bundle: Bundle, graph: Graph, accelerator: str, insist: bool = False) -> Trial:
    """The remembered trial, or a new one. To `insist` is to try again after a failure."""
    path = _memory(graph, accelerator)
    try:
        remembered = Trial(**json.loads(path.read_bytes()))
        if not (insist and remembered.failure):
            return remembered
    except (OSError, ValueError, TypeError):
        pass
    unfinished = Trial("the trial could not be remembered")
    if not _remember(path, unfinished) and not insist:
        return unfinished  # A trial at every start would cost more than an accelerator gains.
    try:
        outcome = _in_process_of_its_own(bundle, graph, accelerator)
    except KeyboardInterrupt:
        path.unlink(missing_ok=True)
        raise
    _remember(path, outcome)
    return outcome


def _memory(graph: Graph, accelerator: str) -> Path:
    """One file for each graph, device and runtime."""
    models = [file.read_text() for file in sorted(Path("/sys/class/drm").glob("renderD*/device/uevent"))]
    form = "tflite" if accelerator == GPU else "onnx"
    release = version("ai-edge-litert") if accelerator == GPU else onnx.runtime().__version__
    device = [platform.uname(), gpu.devices(), models, accelerator, release, graph.files[form].sha256]
    return cache_folder() / f"trial-{hashlib.sha256(repr(device).encode()).hexdigest()[:24]}.json"


def _remember(path: Path, outcome: Trial) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(outcome)))
    except OSError:
        return False
    return True


def _in_process_of_its_own(bundle: Bundle, graph: Graph, accelerator: str) -> Trial:
    command = [sys.executable, "-P", "-m", __name__, str(bundle.folder), graph.name, accelerator]
    try:
        done = subprocess.run(
            command,
            input="",
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            env=os.environ | {"SKINEDGE_VERBOSE": "1"},
        )
    except subprocess.TimeoutExpired:
        return Trial(f"the accelerator did not answer in {TIMEOUT_SECONDS} s")
    if done.returncode:
        return Trial(f"its driver crashed (exit status {done.returncode})")
    outcome = Trial(**json.loads(done.stdout.splitlines()[-1]))
    # LiteRT's exceptions give a source line only. The cause is in its log.
    cause = re.search(r"^(?:ERROR: (?:\[.*?\] )?|Warning: (?=Couldn't))(.+)", done.stderr, re.MULTILINE)
    return Trial(cause[1]) if outcome.failure and cause else outcome


def _pair(graph: Graph, accelerator: str) -> tuple[Sessions, Sessions]:
    """The graph on the accelerator, and on the CPU under the same runtime."""
    if accelerator == GPU:
        content = graph.files["tflite"].read()
        return Sessions(graph, lambda: gpu.GpuSession(content)), Sessions(
            graph, lambda: CpuSession(content, 1)
        )
    content = graph.files["onnx"].read()
    tried = Sessions(graph, lambda: onnx.OnnxSession(content, 1, accelerator))
    if tried.backend == "onnx":
        raise BackendError(f"{accelerator} did not start")
    return tried, Sessions(graph, lambda: onnx.OnnxSession(content, 1))


def _measure(graph: Graph, accelerator: str) -> Trial:
    pictures = [load(lesion(seed), graph.input_size).pixels for seed in range(4)]
    try:
        tried, on_cpu = _pair(graph, accelerator)
        pairs = [(tried.run(pixels), on_cpu.run(pixels)) for pixels in pictures]
    except SkinedgeError as error:
        return Trial(str(error).splitlines()[0])
    gap = max(float(np.abs(one.scores - other.scores).max()) for one, other in pairs)
    if gap > TOLERANCE:
        return Trial(f"its probabilities differ from the CPU's by {gap:.2f}")
    ms, cpu_ms = (statistics.median(output.ms for output in side[1:]) for side in zip(*pairs, strict=True))
    return Trial(None, ms, cpu_ms)


if __name__ == "__main__":
    chosen = next(member for member in Bundle(sys.argv[1]).members if member.name == sys.argv[2])
    print(json.dumps(asdict(_measure(chosen, sys.argv[3]))))
