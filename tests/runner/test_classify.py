import csv
import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from conftest import SAMPLE, command, records, run, run_process
from skinedge import Classifier, SkinedgeError
from skinedge.backends.litert import CpuSession
from skinedge.drawn import lesion
from skinedge.text import as_text


def answer(result):
    return result.label, result.probabilities, result.refer, [m.probabilities for m in result.members]


def test_json_has_the_documented_keys_and_adds_up(classifier):
    (record,) = records(run("classify", SAMPLE, "--format", "json"))
    assert (record["path"], record["status"], record["reason"]) == (str(SAMPLE), "ok", None)
    shares = record["probabilities"]
    assert list(shares) == classifier.bundle.classes
    assert sum(shares.values()) == pytest.approx(1, abs=1e-4)
    assert record["malignancy"] == pytest.approx(sum(map(shares.get, classifier.bundle.malignant)), abs=1e-4)
    assert record["votes"][record["label"]] == max(record["votes"].values())
    assert sum(record["votes"].values()) == len(record["members"]) == len(classifier.members)
    assert (record["reason_code"], record["model"]) == (None, classifier.bundle.model)
    assert record["members"][0].keys() == {"name", "label", "probabilities", "backend", "ms"}
    assert record["timing_ms"]["total"] > record["timing_ms"]["decode"] > 0


def test_text_is_complete_and_the_runtime_is_silent(classifier):
    done = run_process("classify", SAMPLE)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"Most like: {classifier.classify(SAMPLE).name}" in done.stdout
    assert done.stdout.count("not a diagnosis") == 1
    assert classifier.members[0].name in done.stdout and " ms" in done.stdout and "safe" not in done.stdout


def test_a_batch_goes_on_past_a_bad_picture_in_order(tmp_path):
    for name, content in [("a.jpg", SAMPLE.read_bytes()), ("b.jpg", b""), ("c.jpg", SAMPLE.read_bytes())]:
        (tmp_path / name).write_bytes(content)
    results = records(run("classify", tmp_path, "-", "--format", "json", status=1, input=SAMPLE.read_bytes()))
    assert [(os.path.basename(r["path"]), r["status"]) for r in results] == [
        ("a.jpg", "ok"), ("b.jpg", "error"), ("c.jpg", "ok"), ("-", "ok"),
    ]  # fmt: skip
    assert results[1]["label"] is None and results[1]["refer"] is None


def test_a_walk_says_how_many_other_files_it_passed_over(tmp_path):
    assert "no pictures" in run("classify", tmp_path, status=2).stderr
    (tmp_path / "notes.txt").write_text("left arm")
    assert "Passed over 1 other file." in run("classify", tmp_path, status=2).stderr
    (tmp_path / "labels.csv").write_text("a,b")
    assert run("classify", SAMPLE, tmp_path).stderr == "Passed over 2 other files.\n"


def test_names_stay_text_in_csv_and_the_terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '=cmd,"x"\x1b[31m.jpg'
    (tmp_path / name).write_bytes(SAMPLE.read_bytes())
    good, bad = csv.DictReader(
        io.StringIO(run("classify", name, "gone.jpg", "--format", "csv", status=1).stdout)
    )
    assert good["path"] == '\'=cmd,"x"\\x1b[31m.jpg'
    assert good["refer"] in ("true", "false") and 0 < float(good["p_mel"]) < 1
    assert (bad["status"], bad["label"], bad["handcrafted_ms"]) == ("error", "", "")
    assert "\x1b[31m" not in run("classify", name, color=True).stdout


def test_members_vote_alone_with_a_threshold_of_their_own(classifier):
    alone = Classifier(members=["handcrafted"])
    result = alone.classify(SAMPLE)
    assert [member.name for member in result.members] == ["handcrafted"]
    assert result.probabilities == result.members[0].probabilities
    assert alone.threshold == classifier.bundle.modalities[0].thresholds["handcrafted"]
    assert alone.classify(np.zeros((300, 300, 3), np.uint8)).status == "unusable"


@pytest.mark.parametrize(
    "options",
    [
        {"members": ["gate"]},
        {"vote": "loud"},
        {"backend": "npu"},
        {"threads": 0},
        {"delegate_options": {"a": "b"}},
    ],
)
def test_a_wrong_option_says_what_is_expected(options):
    with pytest.raises(SkinedgeError, match="expected"):
        Classifier(**options)


@pytest.mark.parametrize("threads", [1, 3, 10])
def test_answers_depend_on_neither_threads_nor_history(classifier, threads):
    pictures = [lesion(seed) for seed in range(4)]
    expected = [answer(classifier.classify(picture)) for picture in pictures]
    shared = Classifier(backend="cpu", threads=threads)
    assert [answer(result) for result in shared.classify_many(pictures[::-1])] == expected[::-1]
    with ThreadPoolExecutor(4) as pool:
        assert list(map(answer, pool.map(shared.classify, pictures * 2))) == expected * 2


def test_a_buffer_that_the_caller_reuses_is_read_in_time(classifier):
    pictures = [np.asarray(lesion(seed)) for seed in range(5)]

    def frames():
        buffer = np.empty_like(pictures[0])
        for picture in pictures:
            buffer[:] = picture
            yield buffer

    assert list(map(answer, Classifier(threads=2).classify_many(frames()))) == [
        answer(classifier.classify(picture)) for picture in pictures
    ]


def test_nan_is_an_error_never_a_label(classifier, monkeypatch):
    real = CpuSession.run
    monkeypatch.setattr(CpuSession, "run", lambda self, batch: [x * np.nan for x in real(self, batch)])
    result = classifier.classify(SAMPLE)
    assert (result.status, result.label) == ("error", None) and "finite" in result.reason


def test_the_text_says_when_vote_and_pool_differ(classifier):
    result = classifier.classify(SAMPLE)
    least = min(result.probabilities, key=result.probabilities.get)
    assert "members disagree" in "".join(as_text([replace(result, label=least)], classifier.bundle))


def test_an_ascii_locale_and_no_home_are_no_trouble(tmp_path):
    (tmp_path / "痣.jpg").write_bytes(SAMPLE.read_bytes())
    done = run_process("classify", tmp_path, PYTHONIOENCODING="ascii", LC_ALL="C", HOME="/proc/none")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("stop", ["close", "interrupt"])
def test_a_closed_pipe_and_ctrl_c_give_no_traceback(stop):
    with subprocess.Popen(
        command("classify", *[SAMPLE] * 400),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        process.stdout.close() if stop == "close" else process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() in (b"", b"Interrupted.")
    assert process.returncode != 0


def test_classifying_imports_no_training_library_and_opens_no_socket():
    script = f"""
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and print("network"))
import skinedge
print(skinedge.Classifier(backend="cpu").classify({str(SAMPLE)!r}).status)
print(*{{"tensorflow", "sklearn", "cv2", "skinedge_export", "onnxruntime"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["ok"]
