"""The web app, built straight from a bundle, on a static host of our own, in Chromium."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mimetypes import guess_type
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from skinedge.bundle import Bundle
from skinedge_export.targets import web

expect.set_options(timeout=120_000)
PHONE = {"width": 360, "height": 740}


def app_of(folder):
    """Every file of the bundle's web app, by name."""
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    bundle = Bundle(folder)
    graphs = [graph.files["tflite"] for graph in bundle.graphs]
    return {file.path.name: file.read() for file in graphs} | web.app(bundle)


class Host(ThreadingHTTPServer):
    """Serves `files` under /app/, and redirects index.html to the folder as many hosts do.

    The connection breaks halfway through each file in `broken`, and at once when the host is `down`.
    """

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.broken, self.down, self.asked = dict(files), set(), False, []
        self.url = f"http://127.0.0.1:{self.server_port}/app/"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A page that closes leaves its downloads unfinished."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, name = self.server, unquote(urlsplit(self.path).path).removeprefix("/app/")
        if host.down:
            return
        if name == "index.html":
            self.send_response(308)
            self.send_header("Location", "/app/")
            return self.end_headers()
        host.asked.append(name := name or "index.html")
        if (content := host.files.get(name)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", guess_type(name)[0] or "application/octet-stream")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "max-age=600")
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if name in host.broken else content)

    def log_message(self, *_):
        pass


@contextmanager
def chromium(*flags):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=list(flags))


@contextmanager
def visit(browser, host, script="", **options):
    """A new user's page. It must raise no error, and only ever get files from its own host."""
    with browser.new_context(viewport=PHONE, **options) as context:
        requests, errors = [], []
        context.on("request", requests.append)
        context.add_init_script(script)
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(host.url)
        yield page
        assert errors == []
        assert all(request.url.startswith(host.url) and request.method == "GET" for request in requests)


def saved(page):
    expect(page.get_by_text("Ready to work offline")).to_be_visible()
    expect(page.locator("#loading")).to_be_hidden()


def choose(page, content, button="Choose a photo"):
    page.get_by_label(button).set_input_files({"name": "a.jpg", "mimeType": "image/jpeg", "buffer": content})
    answer = page.locator("#answer")
    expect(answer).to_be_visible()
    return answer
