"""A classifier as a guest in another program: threads, forks, closing and standard error."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bundles import swatch, tiny_bundle
from conftest import SAMPLE
from skinedge import Classifier, SkinedgeError, classifier
from skinedge.backends.litert import CpuSession
from skinedge.workers import Workers


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("tiny"))


def test_256_threads_load_no_more_sessions_than_the_classifier_has_threads(folder, monkeypatch):
    shared, together, real = Classifier(folder, "cpu", threads=2), threading.Barrier(256), CpuSession.run
    used = set()

    def slowly(session, batch):
        used.add(session)
        threading.Event().wait(0.001)
        return real(session, batch)

    def classify(_):
        together.wait()
        return shared.classify(swatch(2)).label

    monkeypatch.setattr(CpuSession, "run", slowly)
    with ThreadPoolExecutor(256) as pool:
        assert set(pool.map(classify, range(256))) == {"mel"}
    assert len(used) <= 2 * len(shared.sessions)


def test_work_is_shared_only_while_a_slot_is_free():
    workers, both = Workers(2), threading.Barrier(2, timeout=60)

    def caller(_):
        threading.Event().wait(0.01)
        return threading.get_ident()

    def with_every_slot_taken(_):
        with workers.slot():
            both.wait()
            callers = set(workers.share(caller, range(4)))
            both.wait()
        return callers == {threading.get_ident()}

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(with_every_slot_taken, range(2)))
    with workers.slot():
        assert sorted(workers.share(lambda _: both.wait(), range(2))) == [0, 1]


@pytest.mark.parametrize("threads", [2, 16])
def test_a_classifier_that_was_used_works_after_a_fork_and_lets_the_child_exit(threads):
    """With 16 threads, XNNPACK has threads of its own."""
    program = f"""
import os, signal, sys, skinedge
classifier = skinedge.Classifier(threads={threads}, backend="cpu", gate=False)
before = [result.probabilities for result in classifier.classify_many([sys.argv[1]] * 3)]
if not os.fork():
    signal.alarm(60)
    print(before == [result.probabilities for result in classifier.classify_many([sys.argv[1]] * 3)])
    classifier.close()
else:
    print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-c", program, SAMPLE], text=True) == "True\n0\n"


def test_closing_stops_the_threads_and_later_use_is_an_error(folder):
    before = set(threading.enumerate())
    with Classifier(folder, "cpu", threads=2) as closed:
        assert len(list(closed.classify_many([swatch(0)] * 4))) == 4
    assert set(threading.enumerate()) <= before
    for use in (closed.classify, closed.explain, lambda picture: closed.classify_lesion([picture])):
        with pytest.raises(SkinedgeError, match="closed"):
            use(swatch(0))
    closed.close()


def test_what_the_host_writes_to_standard_error_while_graphs_load_arrives(folder):
    program = """
import os, sys, skinedge
from ai_edge_litert.interpreter import Interpreter
real = Interpreter.allocate_tensors
Interpreter.allocate_tensors = lambda self: (os.write(2, b"the host\\n"), real(self))
print(len(skinedge.Classifier(sys.argv[1], "cpu").sessions))
"""
    environment = {name: value for name, value in os.environ.items() if name != "SKINEDGE_VERBOSE"}
    done = subprocess.run(
        [sys.executable, "-c", program, folder], capture_output=True, text=True, env=environment
    )
    assert done.stderr.count("the host") == int(done.stdout) == 4


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("fault", "code"), [(IndexError, "model_failed"), (MemoryError, "too_large")])
def test_a_fault_in_a_model_is_that_pictures_error(folder, monkeypatch, threads, fault, code):
    real = CpuSession.run

    def run(session, batch):
        if batch[..., 0].max() > 150:
            raise fault
        return real(session, batch)

    monkeypatch.setattr(CpuSession, "run", run)
    results = Classifier(folder, "cpu", threads).classify_many([swatch(0), swatch(4), swatch(0)])
    assert [(r.status, r.reason_code) for r in results] == [("ok", None), ("error", code), ("ok", None)]


def test_a_picture_too_large_to_copy_is_judged_before_the_next_is_asked_for(folder, monkeypatch):
    def frames():
        buffer = swatch(0)
        for logit in (4, -4, 4):
            buffer[:] = swatch(logit)
            yield buffer

    monkeypatch.setattr(classifier, "_own", lambda source: None)
    assert [r.label for r in Classifier(folder, "cpu", 2).classify_many(frames())] == ["mel", "nv", "mel"]
