"""Downloading, storing and updating the web app."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from browser import Host, app_of, choose, chromium, saved, visit
from bundles import editing, swatch, tiny_bundle
from conftest import encoded
from skinedge.bundle import Bundle

PHOTO = encoded(Image.fromarray(swatch(-3)), "PNG")  # Only the second version refers it.
EVICT = "caches.keys().then((names) => Promise.all(names.map((name) => caches.delete(name))))"
UPDATE = """async () => {
  const registration = await navigator.serviceWorker.getRegistration();
  await registration.update();
  const worker = registration.installing;
  while (worker?.state === "installing") await new Promise((done) => setTimeout(done, 20));
}"""


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two exports, each as its model's id and its files."""
    folder = tiny_bundle(tmp_path_factory.mktemp("tiny"))
    first = Bundle(folder).model, app_of(folder)
    with editing(folder) as manifest:
        manifest.modalities[0].thresholds = dict.fromkeys(manifest.modalities[0].thresholds, 0.02)
    return first, (Bundle(folder).model, app_of(folder))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def host(versions):
    with Host(versions[0][1]) as host:
        yield host


def assert_works_offline(page, host, model, refers):
    saved(page)
    host.down = True
    page.goto(f"{host.url}index.html")
    saved(page)
    assert ("Refer to a clinician" in choose(page, PHOTO).inner_text()) == refers
    assert model in page.locator("footer").inner_text()
    host.down = False


def test_a_broken_download_shows_its_progress_resumes_and_keeps_the_photo(browser, host, versions):
    host.broken = {"litert-relaxed.bin"}
    with visit(browser, host) as page:
        expect(page.get_by_role("alert")).to_contain_text("Check the connection")
        assert 0 < page.locator("#progress").evaluate("bar => bar.value") < 1
        assert not page.get_by_text("Ready to work offline").count()
        page.get_by_label("Choose a photo").set_input_files({"name": "a", "mimeType": "", "buffer": PHOTO})
        host.broken, host.asked = set(), []
        page.get_by_role("button", name="Try again").click()
        expect(page.locator("#answer")).to_have_attribute("data-label", "nv")
        assert_works_offline(page, host, versions[0][0], refers=False)
        assert host.asked.count("litert-relaxed.bin") == 1
        assert not {"litert-compat.bin", "app.js"} & set(host.asked)


def test_a_first_visit_during_an_upload_runs_no_mixture(browser, host, versions):
    model, files = versions[1]
    host.files["model.json"] = files["model.json"]
    with visit(browser, host) as page:
        expect(page.get_by_role("alert")).to_contain_text("model.json is not the expected file")
        host.files = files
        page.get_by_role("button", name="Try again").click()
        assert_works_offline(page, host, model, refers=True)


def test_an_update_is_offered_only_when_it_is_whole(browser, host, versions):
    (old, before), (new, files) = versions
    with visit(browser, host) as page:
        saved(page)
        for lagging in ({"model.json": before["model.json"]}, {"index.html": files["index.html"][:900]}):
            host.files = files | lagging
            page.evaluate(UPDATE)
            assert_works_offline(page, host, old, refers=False)
            expect(page.locator("#update")).to_be_hidden()
        host.files, host.asked = files, []
        page.reload()
        expect(page.locator("#update")).to_contain_text(new)
        expect(page.locator("footer")).to_contain_text(old)
        assert "litert-relaxed.bin" not in host.asked
        host.down = True
        page.get_by_role("button", name="Update now").click()
        expect(page.locator("footer")).to_contain_text(new)
        assert_works_offline(page, host, new, refers=True)
        expect(page.locator("#update")).to_be_hidden()


def test_after_an_eviction_it_is_not_ready_until_it_is_saved_again(browser, host, versions):
    with visit(browser, host) as page:
        saved(page)
        host.down = True
        page.evaluate(EVICT)
        expect(page.locator("#offline")).to_contain_text("Not saved")
        host.down = False
        page.reload()
        assert_works_offline(page, host, versions[0][0], refers=False)
        host.files = versions[1][1]
        page.evaluate(EVICT)
        page.reload()
        assert_works_offline(page, host, versions[1][0], refers=True)
