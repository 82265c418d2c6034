"""bench, info and watch."""

import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from conftest import SAMPLE, records, run
from skinedge import Result, video
from skinedge.device import Thermometer
from skinedge.drawn import lesion


def test_bench_times_every_stage_without_a_picture(classifier):
    (report,) = records(run("bench", "--runs", 3, "--format", "json", "--compare-threads", "1,2"))
    assert report["versions"]["ai-edge-litert"] and report["device"]
    assert [configuration["threads"] for configuration in report["configurations"]] == [1, 2]
    stages = report["configurations"][0]["stages"]
    members = [member.name for member in classifier.members]
    assert [stage["name"] for stage in stages] == ["decode", *members, "gate", "total"]
    assert all(0 < stage["median_ms"] <= stage["p90_ms"] <= stage["p99_ms"] for stage in stages)
    assert "Peak memory" in run("bench", SAMPLE, "--runs", 2).stdout


def test_bench_compares_the_backends_that_can_run():
    done = run("bench", "--runs", 1, "--compare-backends", "onnx,cpu")
    assert "Backend cpu" in done.stdout and "Not timed, backend onnx" in done.stderr


def test_throttling_is_read_from_the_system(tmp_path):
    assert Thermometer(tmp_path).throttled() is None
    counter = tmp_path / "devices/system/cpu/cpu0/thermal_throttle/core_throttle_count"
    counter.parent.mkdir(parents=True)
    counter.write_text("7\n")
    thermometer = Thermometer(tmp_path)
    assert thermometer.throttled() is False
    counter.write_text("8\n")
    assert thermometer.throttled() is True


def test_info_tells_why_a_backend_is_not_usable(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    text = run("info").stdout
    assert "melanoma" in text and "CC-BY-NC-4.0" in text
    assert "cpu   usable" in text and "has no onnx files" in text


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("film") / "film.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter_fourcc(*"MJPG"), 30, (600, 450))
    for _ in range(20):
        writer.write(cv2.cvtColor(np.asarray(lesion()), cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def test_watch_gives_the_still_pictures_answer(film, classifier):
    last = records(run("watch", film, "--format", "json"))[-1]
    assert (last["frame"], last["label"]) == (19, classifier.classify(SAMPLE).label)
    assert "frames a second" in run("watch", film).stderr


def test_a_slow_reader_gets_the_newest_frame_not_a_backlog(film):
    numbers = []
    for frame in video.newest_frames(film):
        numbers.append(frame.number)
        time.sleep(0.3)
    assert numbers[-1] == 19 and len(numbers) < 15


def test_one_odd_frame_does_not_change_the_answer_but_a_refusal_is_told(classifier):
    usual = classifier.classify(SAMPLE)
    rare = min(usual.probabilities, key=usual.probabilities.get)
    certain = {label: float(label == rare) for label in usual.probabilities}
    odd = replace(usual, members=[replace(member, probabilities=certain) for member in usual.members])
    steadier = video.Steadier(classifier)
    assert [steadier.add(*frame).label for frame in [(usual, 0), (odd, 0.01), (odd, 3)]] == [
        usual.label
    ] * 2 + [rare]
    assert steadier.add(Result(None, "unusable", "too dark"), 3.01).status == "unusable"
    assert steadier.add(usual, 3.02).label == usual.label


@pytest.mark.parametrize("source", ["missing.mp4", __file__])
def test_watch_explains_a_source_that_is_no_video(source):
    assert "cannot open" in run("watch", source, status=2).stderr
