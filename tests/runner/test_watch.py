"""Streams of frames, and `skinedge watch`. The gate is off where a test is not about it."""

import json
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageChops, ImageFilter

from conftest import encoded, records, run
from skinedge import Classifier, Result, SkinedgeError, video
from skinedge.drawn import lesion
from skinedge.stream import Frame, classify_frames

FIRST, SECOND = lesion(0, size=(320, 240)), lesion(3, size=(320, 240))
BLACK = Image.new("RGB", FIRST.size)


@pytest.fixture(scope="module")
def ungated():
    with Classifier(backend="cpu", gate=False) as classifier:
        yield classifier


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("film") / "film.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter_fourcc(*"FFV1"), 10, FIRST.size)
    for image in [FIRST] * 6 + [SECOND] * 6:
        writer.write(np.asarray(image)[..., ::-1].copy())
    writer.release()
    return path


def shaky(image):
    """A hand-held view, of which the third frame is in focus."""
    return [
        ImageChops.offset(image.filter(ImageFilter.GaussianBlur(blur)), x, y)
        for blur, x, y in [(3, 4, -3), (2, -5, 2), (0, 0, 0), (1.5, 6, 5)]
    ]


def saved(folder):
    return [Image.open(path).tobytes() for path in sorted(folder.glob("*.png"))]


def test_the_sharpest_frame_of_each_steady_view_is_saved_with_its_result(ungated, tmp_path):
    passing = [lesion(seed, size=(320, 240)) for seed in (7, 9)]
    frames = [*shaky(FIRST), *passing, *shaky(SECOND)]
    updates = list(classify_frames(ungated, frames, fps=2, capture=tmp_path))
    assert saved(tmp_path) == [FIRST.tobytes(), SECOND.tobytes()]
    assert len(list(tmp_path.iterdir())) == 4
    for path in {update.captured for update in updates} - {None}:
        record = json.loads(path.with_suffix(".json").read_text())
        assert (record["path"], record["probabilities"]) == (str(path), ungated.classify(path).probabilities)


def test_refused_frames_are_not_saved_and_no_file_is_written_over(classifier, ungated, tmp_path):
    list(classify_frames(classifier, [BLACK] * 3, fps=2, capture=tmp_path))
    assert saved(tmp_path) == []
    for image in (FIRST, SECOND):
        list(classify_frames(ungated, [image] * 2, fps=2, capture=tmp_path))
    assert saved(tmp_path) == [FIRST.tobytes(), SECOND.tobytes()]


def test_a_full_disk_keeps_the_frame_that_was_saved(ungated, tmp_path, monkeypatch):
    def full(path, content):
        path.touch()
        raise OSError("No space left on device")

    frames = shaky(FIRST)
    updates = classify_frames(ungated, frames, fps=2, capture=tmp_path)
    assert not next(updates).captured and next(updates).captured
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        next(updates)
    assert saved(tmp_path) == [frames[1].tobytes()] and len(list(tmp_path.iterdir())) == 2


def test_a_stream_may_reuse_its_buffer_and_hold_any_kind_of_frame(ungated, tmp_path):
    def frames():
        buffer = np.array(FIRST.convert("RGBA"))
        yield buffer
        buffer[:] = FIRST.filter(ImageFilter.GaussianBlur(2)).convert("RGBA")
        yield from [buffer, b"no picture", encoded(SECOND), None]

    updates = list(classify_frames(ungated, frames(), fps=2, capture=tmp_path))
    assert [update.result.status for update in updates] == ["ok", "ok", "error", "ok", "error"]
    assert saved(tmp_path) == [FIRST.convert("RGBA").tobytes()]


def test_one_odd_frame_does_not_change_the_answer_but_a_refusal_or_a_new_view_does(ungated):
    plain = ungated.classify(FIRST)

    def sure_of(label):
        certain = {other: float(other == label) for other in plain.probabilities}
        return replace(plain, label=label, members=[replace(m, probabilities=certain) for m in plain.members])

    usual, odd = ungated.bundle.classes[:2]
    script = [
        (0, FIRST, sure_of(usual), usual),
        (0.01, FIRST, sure_of(odd), usual),
        (3, FIRST, sure_of(odd), odd),
        (3.01, FIRST, Result(None, "unusable", "too dark"), None),
        (3.02, FIRST, sure_of(usual), usual),
        (3.03, SECOND, sure_of(odd), odd),
    ]
    results = (row[2] for row in script)
    scripted = SimpleNamespace(bundle=ungated.bundle, vote=ungated.vote, classify=lambda _: next(results))
    updates = classify_frames(scripted, [Frame(0, *row[:2]) for row in script])
    assert [update.result.label for update in updates] == [row[3] for row in script]


def test_a_frame_rate_of_zero_is_refused(ungated):
    with pytest.raises(SkinedgeError, match="frame rate"):
        classify_frames(ungated, [], fps=0)


def test_watch_gives_the_still_pictures_answer(film, ungated):
    done = run("watch", film, "--format", "json", "--no-gate", "--backend", "cpu")
    last, still = records(done)[-1], ungated.classify(SECOND)
    assert (last["path"], last["frame"], last["label"]) == (film, 11, still.label)
    assert last["probabilities"] == pytest.approx(still.probabilities, abs=1e-4)
    assert "frames a second" in done.stderr


def test_watch_captures_every_view_of_a_file_in_its_colours(film, tmp_path):
    done = run("watch", film, "--capture", tmp_path / "new", "--no-gate", "--backend", "cpu")
    assert "Classified 12 of 12 frames" in done.stderr and "Saved 2 steady views" in done.stderr
    assert saved(tmp_path / "new") == [FIRST.tobytes(), SECOND.tobytes()]


class Camera:
    """Gives `count` frames, and is then unplugged. All but the first wait for `go`."""

    def __init__(self, count):
        self.count, self.given = count, 0
        self.go, self.released = threading.Event(), threading.Event()
        self.release, self.isOpened, self.get = self.released.set, lambda: True, lambda _: 30

    def read(self):
        if self.given:
            self.go.wait()
        self.given += 1
        return self.given <= self.count, np.asarray(FIRST)[..., ::-1].copy()


def test_a_slow_reader_gets_the_newest_frame_not_a_backlog(monkeypatch):
    camera = Camera(20)
    monkeypatch.setattr(cv2, "VideoCapture", lambda source: camera)
    frames = video.frames("0")
    assert next(frames).number == 0
    camera.go.set()
    assert camera.released.wait(120)
    assert next(frames).number == 19


@pytest.mark.parametrize(("count", "message"), [(3, "lost the camera 0 after 3 frames"), (0, "no frames")])
def test_a_lost_camera_is_an_error(count, message, monkeypatch):
    camera = Camera(count)
    camera.go.set()
    monkeypatch.setattr(cv2, "VideoCapture", lambda source: camera)
    assert message in run("watch", "--backend", "cpu", status=2).stderr


@pytest.mark.parametrize("source", ["missing.mp4", "9" * 30, __file__])
def test_watch_explains_a_source_that_is_no_video(source):
    assert "cannot open" in run("watch", source, "--backend", "cpu", status=2).stderr
