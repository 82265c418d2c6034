"""The page gives the runner's answers."""

import base64
import hashlib
import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect
from scipy.ndimage import binary_dilation, binary_erosion

from browser import Host, app_of, choose, chromium, saved, visit
from bundles import CLASSES, swatch, tiny_bundle
from conftest import encoded, run
from shared_pictures import BOX_TOLERANCE, FRAMED, REFUSED
from skinedge import Classifier, SkinedgeError
from skinedge.bundle import Bundle, shipped
from skinedge.decision import decide
from skinedge.drawn import lesion
from skinedge.lesion import combine
from skinedge.picture import load
from skinedge.vote import RULES, calibrated
from skinedge_export.targets import web, web_runtime

LOAD = """async (file) => {
  const { load } = await import("./picture.js"), facts = await (await fetch("model.json")).json();
  const { box, rgb } = await load(new Blob([Uint8Array.fromBase64(file)]), facts);
  return [box, rgb.toBase64()];
}"""
# What sticks out of the screen, and words that are broken across lines.
MISFITS = r"""() => {
  const found = [], word = new Range();
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const { index, 0: letters } of texts.currentNode.data.matchAll(/[a-z]{2,}/gi)) {
      word.setStart(texts.currentNode, index + 1);
      word.setEnd(texts.currentNode, index + letters.length);
      const boxes = [...word.getClientRects()];
      if (boxes.some((box) => box.right > 360 || Math.abs(box.top - boxes[0].top) > 2)) found.push(letters);
    }
  }
  return document.documentElement.scrollWidth > 360 ? ["the page", ...found] : found;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def app():
    return app_of(shipped("bundle"))


@pytest.fixture(scope="module")
def page(app, browser):
    """The shipped model's app, loaded once, then reloaded with its host gone."""
    with Host(app) as host, visit(browser, host) as page:
        saved(page)
        host.down = True
        page.reload()
        saved(page)
        yield page


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def tiny_page(tiny, browser):
    """On the runtime's other build, as in a browser without relaxed SIMD, and without a service worker."""
    script = "WebAssembly.validate = () => false; delete Navigator.prototype.serviceWorker"
    with Host(app_of(tiny)) as host, visit(browser, host, script) as page:
        expect(page.locator("#loading")).to_be_hidden()
        assert "litert-compat.bin" in host.asked and "litert-relaxed.bin" not in host.asked
        yield page


def loaded(page, content):
    box, rgb = page.evaluate(LOAD, base64.b64encode(content).decode())
    side = round((len(rgb) / 4) ** 0.5)
    return box, np.frombuffer(base64.b64decode(rgb), np.uint8).reshape(side, side, 3)


def png(array):
    return encoded(Image.fromarray(array), "PNG")


def assert_shows(answer, result, bundle, tolerance):
    assert answer.get_attribute("data-label") == result.label
    assert ("Refer to a clinician" in answer.inner_text()) == result.refer
    rows = [row.split("\t") for row in answer.locator("#probabilities tr").all_inner_texts()]
    shown = {name.strip().lower(): int(share.strip("<>% \n")) / 100 for name, share in rows}
    expected = {bundle.names[label].lower(): share for label, share in result.probabilities.items()}
    assert shown == pytest.approx(expected, abs=tolerance)
    assert f"threshold, {result.threshold:.0%}" in answer.inner_text()


@pytest.mark.parametrize("bars", [0, 80])
def test_offline_a_turned_photo_gets_the_runners_answer(page, classifier, bars):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = encoded(ImageOps.expand(lesion(), bars).rotate(90, expand=True), quality=92, exif=exif)
    pixels = loaded(page, photo)[1]
    assert abs(load(photo, len(pixels)).pixels.astype(int) - pixels).mean() < 1.5
    result = classifier.classify(pixels)
    assert_shows(choose(page, photo), result, classifier.bundle, 0.04)
    assert classifier.bundle.model in page.locator("footer").inner_text()


@pytest.mark.parametrize("name", FRAMED)
def test_borders_are_trimmed_as_the_runner_trims_them(page, name):
    draw, expected = FRAMED[name]
    box, pixels = loaded(page, content := draw())
    assert box == pytest.approx(expected, abs=BOX_TOLERANCE)
    assert abs(load(content, len(pixels)).pixels.astype(int) - pixels).mean() < 2


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_runner_cannot_read_gets_no_label(page, name):
    answer = choose(page, REFUSED[name][0]())
    assert "No answer" in answer.inner_text() and not answer.get_attribute("data-label")


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_jpeg_is_refused_wherever_it_is_cut_but_needs_no_end_marker(page, options, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    whole = encoded(lesion(2, size=(320, 240)), quality=92, exif=exif, **options)
    assert np.array_equal(loaded(page, whole[:-2])[1], loaded(page, whole)[1])
    markers = [found.start() for found in re.finditer(b"\xff[\xd3\xda]", whole)]
    for length in [*np.linspace(700, 0.99 * len(whole), 6).astype(int), markers[-1]]:
        for end in (b"", b"\xff\xd9"):
            with pytest.raises(Exception, match="cut off"):
                loaded(page, whole[:length] + end)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (png(swatch(0, dark=True)), "Too dark"),
        (png(swatch(0)[:90]), "Too small"),
        (b"\0\0\0\x18ftypheic" + bytes(100), "save the photo as JPEG"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (20_000).to_bytes(4) * 2, "250 megapixels"),
    ],
    ids=["dark", "small", "HEIC", "huge"],
)
def test_a_bad_photo_gets_a_reason_and_no_label(tiny_page, content, reason):
    answer = choose(tiny_page, content)
    assert reason in answer.inner_text() and not answer.get_attribute("data-label")
    expect(tiny_page.get_by_role("table")).to_have_count(0)
    expect(tiny_page.get_by_text("Another view")).to_be_hidden()


@pytest.mark.parametrize("clinical", [False, True])
@pytest.mark.parametrize("logit", [-4, -2, 1])
def test_each_modality_has_its_own_calibration_and_threshold(tiny_page, tiny, logit, clinical):
    photo, runner = png(swatch(logit, clinical)), Classifier(tiny, "cpu")
    answer = choose(tiny_page, photo)
    assert_shows(answer, runner.classify(photo), runner.bundle, 0.011)
    assert ("less sure" in answer.inner_text()) == clinical
    assert answer.locator("#outline").is_visible() != clinical


def test_the_outline_follows_the_segmenters_edge(tiny_page, tiny):
    photo = swatch(-4)
    photo[40:110, 50:120] = swatch(4)[0, 0]
    photo[::2, :, 1] += 40  # Plain skin around a rectangle would be a border.
    choose(tiny_page, png(photo))
    inside = load(photo, 64).pixels[..., 0] > 128
    alpha = "[...outline.getContext('2d').getImageData(0, 0, 64, 64).data].filter((_, i) => i % 4 == 3)"
    line = np.reshape(tiny_page.evaluate(alpha), (64, 64)) > 0
    edge = binary_dilation(inside) & ~binary_erosion(inside, iterations=4)
    assert line.sum() > 100 and edge[line].all()


def test_added_views_are_combined_and_a_new_photo_starts_a_new_lesion(tiny_page, tiny):
    photos = [png(swatch(-4)), png(swatch(3, clinical=True)), png(swatch(0, dark=True))]
    runner = Classifier(tiny, "cpu")
    choose(tiny_page, photos[0])
    for photo in photos[1:]:
        answer = choose(tiny_page, photo, "Add a saved photo")
    assert_shows(answer, runner.classify_lesion(photos), runner.bundle, 0.011)
    assert answer.get_by_role("listitem").count() == 3 and "was left out: too dark" in answer.inner_text()
    assert_shows(choose(tiny_page, photos[0]), runner.classify(photos[0]), runner.bundle, 0.011)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_the_vote_on_any_views_is_the_runners(tiny_page, tiny, rule, ties):
    rng, bundle = np.random.default_rng(0), Bundle(tiny)
    bundle.vote = rule
    bundle.manifest.ties = {m.name: rng.random(3).tolist() for m in bundle.members} if ties else None
    runs = [(member.name, "cpu", 0.0) for member in bundle.members]
    lesions = [
        [(rng.dirichlet([0.3, 1, 1], 3).astype(np.float32), int(rng.integers(2))) for _ in range(1 + n % 4)]
        for n in range(120)
    ]
    lesions.append([(np.float32([[0.5, 0.5, 0]] * 3), 0)])  # An exact tie.
    answers = tiny_page.evaluate(
        """async (text) => {
          const { combine, decide } = await import("./vote.js"), [lesions, facts] = JSON.parse(text);
          const judged = lesions.map((views) => views.map((view) => decide(...view, facts)));
          return JSON.stringify(judged.map((results) => combine(results, facts)));
        }""",
        json.dumps([lesions, web.facts(bundle)], default=np.ndarray.tolist),
    )
    for views, answer in zip(lesions, json.loads(answers), strict=True):
        results = []
        for scores, index in views:
            voters = bundle.voters(modality=index)
            result = decide(bundle, voters, rule, calibrated(scores[None], voters)[0], runs)
            results.append(replace(result, modality=bundle.modalities[index].name))
        result = combine(results, bundle)
        assert [answer[key] for key in ("label", "refer", "modality")] == [
            result.label,
            result.refer,
            result.modality,
        ]
        assert [member["label"] for member in answer["members"]] == [
            member.label for member in result.members
        ]
        numbers = [result.malignancy, result.threshold, *map(result.probabilities.get, CLASSES)]
        assert [answer["malignancy"], answer["threshold"], *answer["probabilities"]] == pytest.approx(
            numbers, abs=1e-5
        )


@pytest.mark.parametrize(("error", "ms", "better"), [(0.01, 5, True), (0.03, 5, False), (0, 9.5, False)])
def test_the_gpu_must_be_both_right_and_faster(page, error, ms, better):
    trial = """async ([error, ms]) => {
      const session = (error, ms) => ({ run: async ([pixel]) => ({ scores: [0.5 + pixel * error], ms }) });
      return (await import("./runtime.js")).gpuIsBetter(session(0, 10), session(error, ms), [[0], [1]]);
    }"""
    assert page.evaluate(trial, [error, ms]) is better


def test_every_screen_fits_a_small_phone_with_large_text(page, classifier):
    page.reload()
    saved(page)
    page.evaluate("document.documentElement.style.fontSize = '130%'")
    assert page.evaluate(MISFITS) == []
    choose(page, encoded(lesion()))
    expect(page.locator("#warning")).to_be_in_viewport(ratio=1)
    expect(page.locator("#warning")).to_contain_text("not a diagnosis")
    choose(page, encoded(lesion(1)), "Add a saved photo")
    page.get_by_text("How the models voted").click()
    assert page.locator("#members tr").count() == len(classifier.bundle.members)
    assert page.evaluate(MISFITS) == []
    page.get_by_role("button", name="Speed").click()
    page.get_by_role("button", name="Measure").click()
    expect(page.get_by_role("rowheader")).to_have_count(len(classifier.bundle.graphs))
    assert page.evaluate(MISFITS) == []
    page.get_by_role("button", name="Classify").click()


def test_the_shipped_app_is_small(app):
    assert sum(map(len, app.values())) <= 27e6 and max(map(len, app.values())) < 25 * 2**20


def test_an_export_holds_what_its_page_lists_and_nothing_about_the_training_pictures(app, training, tmp_path):
    run("export", training[0], "--target", "web", "--out", tmp_path)
    files = json.loads(re.search(r"RELEASE = (.*);", (tmp_path / "worker.js").read_text())[1])["files"]
    assert {path.name for path in tmp_path.iterdir()} == {"manifest.json", "worker.js"} | {
        f["name"] for f in files
    }
    for file in files:
        digest = hashlib.sha256((tmp_path / file["name"]).read_bytes()).digest()
        assert file["integrity"] == f"sha256-{base64.b64encode(digest).decode()}"
    assert not {"seen.txt", "curves.json"} & {file["name"] for file in files}


def test_a_runtime_with_another_checksum_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))
    (tmp_path / "skinedge").mkdir()
    (tmp_path / "skinedge" / f"litertjs-core-{web_runtime.VERSION}.tgz").write_bytes(b"something else")
    with pytest.raises(SkinedgeError, match="checksum"):
        web_runtime.packages()
