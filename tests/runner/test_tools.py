"""bench and info."""

from conftest import SAMPLE, records, run
from skinedge.device import Thermometer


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
