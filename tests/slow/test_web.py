import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect, sync_playwright
from scipy.ndimage import binary_dilation, binary_erosion

from conftest import encoded, run
from skinedge import SkinedgeError
from skinedge.drawn import lesion
from skinedge.picture import load
from skinedge_export.targets import web

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The app at a phone's size, loaded once, then reloaded with its server gone."""
    if not (shutil.which("chromium") and shutil.which("npm")):
        pytest.skip("needs chromium and npm")
    folder = tmp_path_factory.mktemp("web")
    run("export", "--target", "web", "--out", folder)
    assert not (folder / "seen.txt").exists()
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    origin, requests = f"http://127.0.0.1:{server.server_port}/", []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(viewport={"width": 390, "height": 844})
        context.on("request", requests.append)
        page = context.new_page()
        page.goto(origin)
        expect(page.get_by_text("Ready to work offline")).to_be_visible()
        server.shutdown()
        server.server_close()
        context.set_offline(True)
        page.reload()
        expect(page.get_by_text("This is not a diagnosis")).to_be_visible()
        yield page
        assert all(request.url.startswith(origin) and request.method == "GET" for request in requests)


def choose(page, content):
    page.get_by_label("Choose a photo").set_input_files(
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": content}
    )
    answer = page.locator("#answer")
    expect(answer).to_be_visible()
    return answer


@pytest.mark.parametrize("bars", [0, 80])
def test_offline_a_turned_photo_gets_the_runners_answer(page, classifier, bars):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = encoded(ImageOps.expand(lesion(), bars).rotate(90, expand=True), quality=92, exif=exif)
    answer, expected = choose(page, photo), classifier.classify(photo)
    assert answer.get_attribute("data-label") == expected.label
    assert ("Refer to a clinician" in answer.inner_text()) == expected.refer
    red = page.evaluate(
        "[...view.getContext('2d').getImageData(0, 0, 224, 224).data].filter((_, i) => i % 4 == 0)"
    )
    assert abs(load(photo, 224).pixels[..., 0].ravel() - red).mean() < 3
    line = page.evaluate(
        "[...outline.getContext('2d').getImageData(0, 0, 224, 224).data].filter((_, i) => i % 4 == 3)"
    )
    inside = classifier.segmenter.run(load(photo, 224).pixels).scores > 0.5
    edge = binary_dilation(inside, iterations=3) & ~binary_erosion(inside, iterations=5)
    line = np.reshape(line, (224, 224)) > 0
    assert line.sum() > 500 and edge[line].mean() > 0.95


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (encoded(lesion().convert("L")), "ithout colour"),
        (encoded(lesion(size=(120, 90))), "oo small"),
        (b"text", "cannot read"),
        (encoded(lesion())[:9000], "cannot read"),
    ],
    ids=["grey", "small", "text", "cut off"],
)
def test_a_bad_photo_gets_a_reason_and_no_label(page, content, reason):
    answer = choose(page, content)
    assert reason in answer.inner_text() and not answer.get_attribute("data-label")
    expect(page.get_by_role("table")).to_have_count(0)


def test_the_speed_screen_times_every_graph(page):
    page.get_by_role("button", name="Speed").click()
    page.get_by_role("button", name="Measure").click()
    expect(page.get_by_role("rowheader")).to_have_count(6)
    page.get_by_role("button", name="Classify").click()


def test_a_runtime_with_another_checksum_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))
    (tmp_path / "skinedge").mkdir()
    (tmp_path / "skinedge" / f"{web.PACKAGE}-{web.VERSION}.tgz").write_bytes(b"something else")
    with pytest.raises(SkinedgeError, match="checksum"):
        web.runtime()
