"""The live view, on Chromium's fake camera."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from playwright.sync_api import expect

from browser import Host, app_of, chromium, visit
from bundles import tiny_bundle

SIZE = (320, 240)


def scene(radius=60, shift=0, light=1.0, blur=0):
    """A red patch, which the tiny bundle's segmenter outlines."""
    image = Image.new("RGB", SIZE, (100, 130, 60))
    ImageDraw.Draw(image).circle((160 + shift, 120), radius, (190, 70, 60))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(blur))) * light
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The camera plays this file, from its start each time that it is opened."""
    return tmp_path_factory.mktemp("camera") / "video.y4m"


def record(video, frames):
    with video.open("wb") as file:
        file.write(b"YUV4MPEG2 W%d H%d F15:1 Ip A1:1 C420jpeg\n" % SIZE)
        for frame in frames:
            luma, *chroma = frame.convert("YCbCr").split()
            file.write(b"FRAME\n" + luma.point(lambda level: 16 + level * 219 / 255).tobytes())
            file.write(b"".join(plane.reduce(2).tobytes() for plane in chroma))


@pytest.fixture(scope="module")
def page(tmp_path_factory, video):
    files = app_of(tiny_bundle(tmp_path_factory.mktemp("tiny")))
    record(video, [scene()])
    flags = "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video}"
    script = """{
      const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
      navigator.mediaDevices.getUserMedia = async (wanted) => (window.stream = await open(wanted));
    }"""
    with chromium(*flags) as browser, Host(files) as host, visit(browser, host, script) as page:
        page.context.grant_permissions(["camera"])
        yield page


def start(page, video, frames, button="Use the live camera"):
    record(video, frames)
    page.get_by_role("button", name=button).click()


@pytest.mark.parametrize(
    ("frames", "advice"),
    [
        ([scene(light=0.4)], "Add more light"),
        ([scene(radius=12)], "Move closer"),
        ([scene(shift=shift) for shift in np.random.default_rng(0).integers(-90, 90, 61)], "steadier"),
    ],
    ids=["dark", "far", "shaking"],
)
def test_it_says_what_to_change_and_takes_nothing(page, video, frames, advice):
    start(page, video, frames)
    expect(page.locator("#advice")).to_contain_text(advice)
    expect(page.locator("#answer")).to_be_hidden()
    page.get_by_role("button", name="Cancel").click()
    assert not page.evaluate("stream.active")


def test_a_steady_view_is_taken_by_itself_and_another_can_be_added(page, video):
    start(page, video, [scene()])
    answer = page.locator("#answer")
    expect(answer).to_be_visible()
    assert answer.get_attribute("data-label") == "nv" and not page.evaluate("stream.active")
    start(page, video, [scene(radius=12)], "Add with the camera")
    expect(page.locator("#advice")).to_contain_text("Move closer")
    page.get_by_role("button", name="Take it now").click()
    expect(answer.get_by_role("listitem")).to_have_count(2)


def test_the_sharpest_steady_frame_is_the_one_taken(page, video):
    """Frames are handed over one by one, so that a busy machine skips none. The first two moved."""
    record(video, [scene()])
    frames = [scene(shift=-80), scene(shift=80), scene(blur=4), scene(blur=4), scene(blur=2), scene(blur=4)]
    taken = page.evaluate(
        """async (frames) => {
          const { capture } = await import("./camera.js"), { signal } = new AbortController();
          let next = 0;
          const look = async () => {
            const number = Math.min(next++, frames.length - 1);
            return { picture: { number, rgb: frames[number], size: 48 }, seen: {} };
          };
          return (await capture(video, look, { cancel: signal, shutter: signal }, () => {})).number;
        }""",
        [list(frame.resize((48, 48)).tobytes()) for frame in frames],
    )
    assert taken == 4


def test_a_lost_or_forbidden_camera_is_explained(page, video):
    start(page, video, [scene(light=0.4)])
    expect(page.locator("#advice")).to_contain_text("Add more light")
    page.evaluate("stream.getTracks()[0].stop()")
    expect(page.locator("#status")).to_contain_text("disconnected")
    page.context.clear_permissions()
    start(page, video, [scene()])
    expect(page.locator("#status")).to_contain_text("choose a photo")
    expect(page.get_by_label("Choose a photo")).to_be_enabled()
    page.context.grant_permissions(["camera"])
