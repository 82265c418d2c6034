"""`skinedge serve`, over real connections to a server that each test starts on a free loopback port."""

import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest

from conftest import SAMPLE, command, encoded, records, run
from skinedge import server
from skinedge.drawn import lesion

PHOTO = SAMPLE.read_bytes()
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


@contextmanager
def serving(classifier, max_bytes=3 * 10**6, max_waiting=8, origins=()):
    uvicorn = server.server_for(server.create_app(classifier, max_bytes, max_waiting, origins))
    with server.listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=uvicorn.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            uvicorn.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def port(classifier):
    with serving(classifier) as port:
        yield port


def ask(port, path="/classify", body=None, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())


def form(*fields):
    parts = (
        f"--edge\r\nContent-Disposition: form-data; {about}\r\n\r\n".encode() + data for about, data in fields
    )
    return b"\r\n".join([*parts, b"--edge--\r\n"])


def untimed(record):
    members = [member | {"ms": 0} for member in record["members"]]
    return record | {"timing_ms": sorted(record["timing_ms"]), "members": members}


@pytest.mark.parametrize(
    ("body", "headers", "path"),
    [
        (PHOTO, {"Content-Type": "image/jpeg"}, "-"),
        (PHOTO, {"Content-Type": "application/x-www-form-urlencoded"}, "-"),  # As curl sends it.
        ([PHOTO[:999], PHOTO[999:]], {}, "-"),  # In chunks.
        (form(('name="note"', b"arm"), ('name="file"; filename="родинка.jpg"', PHOTO)), FORM, "родинка.jpg"),
        (form(('name="file"', PHOTO)), FORM, "-"),
    ],
    ids=["body", "curl", "chunks", "form", "form without a name"],
)
def test_the_answer_is_the_record_of_classify(port, body, headers, path):
    (expected,) = records(run("classify", SAMPLE, "--format", "json", "--backend", "cpu"))
    response = ask(port, body=body, headers=headers)
    assert response.status == 200
    assert untimed(json.loads(response.body)) == untimed(expected | {"path": path})


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", "error"),
        (bytes(SAMPLE), "error"),
        (PHOTO[:5000], "error"),
        (encoded(lesion(size=(60, 45))), "unusable"),
    ],
    ids=["empty", "a path", "cut off", "too small"],
)
def test_a_bad_picture_is_a_result_too(port, body, status):
    response = ask(port, body=body)
    assert (response.status, json.loads(response.body)["status"]) == (200, status)


@pytest.mark.parametrize(
    "body",
    [
        form(('name="photo"; filename="a.jpg"', PHOTO)),
        form(*[('name="file"; filename="a.jpg"', PHOTO)] * 2),
        form(('name="file"; filename="a.jpg"', PHOTO))[:-500],
        form(*[('name="note"', b"")] * 200, ('name="file"', PHOTO)),
        b"no form",
    ],
    ids=["another field", "two files", "cut off", "many fields", "no form"],
)
def test_a_bad_form_is_refused_with_its_cause(port, body):
    response = ask(port, body=body, headers=FORM)
    assert response.status == 400 and "form" in json.loads(response.body)["detail"]


def test_a_large_upload_goes_to_no_temporary_file(port, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    response = ask(port, body=form(('name="file"; filename="a.jpg"', PHOTO + bytes(2 * 10**6))), headers=FORM)
    assert json.loads(response.body)["status"] == "ok"


def test_a_body_over_the_limit_is_refused_however_it_is_sent(port):
    assert ask(port, body=b"", headers={"Content-Length": str(10**12)}).status == 413  # Before it is sent.
    assert ask(port, body=bytes(20 * 10**6)).status == 413
    assert ask(port, body=[bytes(10**6)] * 20).status == 413
    assert ask(port, body=PHOTO).status == 200


def test_a_full_queue_refuses_and_recovers(classifier):
    started, go = threading.Event(), threading.Event()

    def held(picture):
        started.set()
        go.wait()
        return classifier.classify(picture)

    busy = SimpleNamespace(threads=1, classify=held, bundle=classifier.bundle)
    with serving(busy, max_waiting=0) as port, ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(go.set)
        first = pool.submit(ask, port, body=PHOTO)
        assert started.wait(120)
        refused = ask(port, body=PHOTO)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert ask(port, "/health").status == 200
        go.set()
        assert first.result().status == ask(port, body=PHOTO).status == 200


def test_a_stalled_upload_is_dropped(port, monkeypatch):
    monkeypatch.setattr(server, "UPLOAD_SECONDS", 0.01)
    assert ask(port, body=b"\xff", headers={"Content-Length": "1000"}).status == 408


def test_clients_at_once_each_get_their_own_answer(port, classifier):
    photos = [encoded(lesion(seed, size=(300, 225))) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda photo: json.loads(ask(port, body=photo).body), photos))
    assert [a["probabilities"] for a in answers] == [classifier.classify(p).probabilities for p in photos]


def test_the_openapi_page_needs_only_this_server(port):
    links = re.findall(r"(?:src=|href=|url: )[\"'](.*?)[\"']", ask(port, "/docs").body.decode())
    assert len(links) >= 3 and all(re.match("/[a-z]", link) for link in links)
    assert {ask(port, link).status for link in links} == {200}
    schema = json.loads(ask(port, "/openapi.json").body)["components"]["schemas"]["Result"]
    assert set(schema["properties"]) == set(json.loads(ask(port, body=PHOTO).body))


def test_only_allowed_sites_may_read_results(port, classifier):
    origin, allowed = {"Origin": "http://kiosk.test"}, "Access-Control-Allow-Origin"
    assert allowed not in ask(port, body=PHOTO, headers=origin).headers
    with serving(classifier, origins=["http://kiosk.test"]) as other:
        assert ask(other, body=PHOTO, headers=origin).headers[allowed] == "http://kiosk.test"


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in run("serve", "--port", port, "--backend", "cpu", status=2).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_command_listens_on_loopback_logs_nothing_and_stops():
    arguments = command("serve", "--port", 0, "--backend", "cpu", "--threshold", 0.25)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
            assert json.loads(ask(port, body=PHOTO).body)["threshold"] == 0.25
        finally:
            process.terminate()
        assert process.stdout.read() == ""
    assert process.returncode == -signal.SIGTERM
