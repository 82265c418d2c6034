import json
import os
import shutil
import subprocess
from ctypes.util import find_library
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bundles import swatch, tiny_bundle
from conftest import SAMPLE, records, run, run_process
from skinedge import Classifier
from skinedge.backends import gpu, litert, onnx, trial
from skinedge.backends.choose import open_graph
from skinedge.bundle import Bundle
from skinedge.drawn import lesion
from skinedge.picture import load

SOFTWARE_GPU = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
# A delegate that takes no operator, and loads only if it is given mode=test.
DELEGATE = """
#include <string.h>
static int prepare(void *context, void *delegate) { return 0; }
static void *delegate[8] = {0, prepare};
void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    if (count == 1 && !strcmp(keys[0], "mode") && !strcmp(values[0], "test")) return delegate;
    report("wrong options");
    return 0;
}
void tflite_plugin_destroy_delegate(void *delegate) {}
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def software_gpu(monkeypatch):
    if not (SOFTWARE_GPU.exists() and find_library("vulkan")):
        pytest.skip("needs Debian's chromium, for its software Vulkan driver, and libvulkan1")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SOFTWARE_GPU))
    monkeypatch.setenv("SKINEDGE_VERBOSE", "0")
    monkeypatch.setattr(trial, "TIMEOUT_SECONDS", None)  # A software GPU on a busy machine takes minutes.


@pytest.fixture
def delegate(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path / "delegate.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=DELEGATE, text=True, check=True)
    return str(path)


@pytest.mark.parametrize("backend", ["cpu", "onnx", pytest.param("gpu", marks=pytest.mark.slow), "delegate"])
def test_every_backend_keeps_the_contract(tmp_path, backend, request):
    bundle, options, place = Bundle(tiny_bundle(tmp_path, onnx=True)), (), backend
    if backend == "gpu":
        request.getfixturevalue("software_gpu")
    if backend == "delegate":
        backend, options, place = "auto", (request.getfixturevalue("delegate"), {"mode": "test"}), "cpu"
    sessions = open_graph(bundle, bundle.members[0], backend, 1, *options)
    reference = open_graph(bundle, bundle.members[0], "cpu", 1)
    pictures = [load(lesion(seed), bundle.input_size).pixels for seed in (1, 3, 1)]
    first, other, again = outputs = [sessions.run(pixels) for pixels in pictures]
    assert (first.scores == again.scores).all() and (first.scores != other.scores).any()
    for output, pixels in zip(outputs, pictures, strict=True):
        assert (output.backend, output.scores.dtype) == (place, np.float32)
        np.testing.assert_allclose(output.scores, reference.run(pixels).scores, atol=0.05)
        np.testing.assert_allclose(output.extra, reference.run(pixels).extra, atol=0.5)


@pytest.mark.slow
def test_the_shipped_cnns_give_the_cpus_answer_on_the_gpu_silently(software_gpu, classifier):
    for member in classifier.members:
        assert member.kind != "cnn" or trial.trial(classifier.bundle, member, trial.GPU).failure is None
    done = run_process("classify", SAMPLE, "--backend", "gpu", "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    record, on_cpu = json.loads(done.stdout), classifier.classify(SAMPLE)
    places = ["gpu" if member.kind == "cnn" else "cpu" for member in classifier.members]
    assert [member["backend"] for member in record["members"]] == places
    assert record["label"] == on_cpu.label
    assert record["probabilities"] == pytest.approx(on_cpu.probabilities, abs=0.04)
    # The trials are remembered, and a software GPU is slower than the CPU.
    assert {member.backend for member in Classifier().classify(SAMPLE).members} == {"cpu"}


def test_auto_takes_the_gpu_member_by_member_and_tries_each_once(monkeypatch, tmp_path):
    tried = []

    def measured(bundle, graph, accelerator):
        tried.append(graph.name)
        return trial.Trial(None, ms=1 if graph.name == "second" else 9, cpu_ms=5)

    class Pretend(litert.CpuSession):
        backend = "gpu"

    monkeypatch.setattr(gpu, "devices", lambda: ["a GPU"])
    monkeypatch.setattr(gpu, "GpuSession", lambda content: Pretend(content, 1))
    monkeypatch.setattr(trial, "_in_process_of_its_own", measured)
    for _ in range(2):
        members = Classifier(tiny_bundle(tmp_path)).classify(swatch(0)).members
        assert [member.backend for member in members] == ["cpu", "gpu", "cpu"]
    assert tried == ["first", "second", "centre"]


@pytest.mark.parametrize(("error", "ms", "place"), [(0, 1, "onnx-good"), (0.5, 1, "onnx"), (0, 9, "onnx")])
def test_an_onnx_accelerator_gets_a_member_only_if_it_is_right_and_faster(
    tmp_path, monkeypatch, error, ms, place
):
    class Pretend(onnx.OnnxSession):
        def __init__(self, content, threads, provider=onnx.CPU):
            super().__init__(content, threads)
            if provider == "Good":
                self.backend = "onnx-good"

        def run(self, batch):
            return [values + error * (self.backend != "onnx") for values in super().run(batch)]

    def measured(bundle, graph, accelerator):
        return replace(trial._measure(graph, accelerator), ms=ms, cpu_ms=5)

    monkeypatch.setattr(onnx, "accelerators", lambda: ["Absent", "Good"])
    monkeypatch.setattr(onnx, "OnnxSession", Pretend)
    monkeypatch.setattr(trial, "_in_process_of_its_own", measured)
    bundle = Bundle(tiny_bundle(tmp_path, onnx=True))
    assert open_graph(bundle, bundle.members[0], "onnx", 1).backend == place
    assert open_graph(bundle, replace(bundle.members[0], kind="handcrafted"), "onnx", 1).backend == "onnx"


def test_a_provider_that_does_not_start_fails_its_trial(tmp_path):
    bundle = Bundle(tiny_bundle(tmp_path, onnx=True))
    assert "did not start" in trial.trial(bundle, bundle.members[0], "CUDAExecutionProvider").failure


def test_without_a_gpu_nothing_is_tried(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "devices", list)
    Classifier()
    assert not (tmp_path / "cache").exists()


def test_a_crashing_driver_is_only_a_reason(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(gpu, "devices", lambda: ["a GPU"])
    (record,) = records(run("classify", SAMPLE, "--format", "json"))
    assert {member["backend"] for member in record["members"]} == {"cpu"}
    assert "crashed" in run("classify", SAMPLE, "--backend", "gpu", status=2).stderr


def test_a_delegate_gets_its_options_or_fails_with_its_reason(delegate):
    run("classify", SAMPLE, "--delegate", delegate, "--delegate-option", "mode=test")
    for library, cause in [(delegate, "wrong options"), (f"{delegate}.gone", "No such file")]:
        done = run_process("classify", SAMPLE, "--delegate", library)
        assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
