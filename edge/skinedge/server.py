"""The HTTP interface of `skinedge serve`. Pictures stay in memory, and nothing about a request is logged."""

import asyncio
import json
import math
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from python_multipart import create_form_parser
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from . import __version__
from .classifier import Classifier
from .errors import SkinedgeError
from .result import Result
from .text import NOT_A_DIAGNOSIS

UPLOAD_SECONDS = 60  # A stalled upload gives up its place in the queue after this time.
_MAX_PARTS = 100
_BINARY = {"type": "string", "format": "binary"}
_CLASSIFY: dict[str, Any] = {
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "multipart/form-data": {
                    "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
                },
                "application/octet-stream": {"schema": _BINARY},
            },
        }
    },
    "responses": {
        200: {"model": Result, "description": "The result, whether its `status` is ok, unusable or error"},
        400: {"description": "A form without exactly one field named `file`"},
        408: {"description": "The upload took too long"},
        413: {"description": "The body is over the size limit"},
        503: {"description": "Too many requests are waiting: try again"},
    },
}


def create_app(
    classifier: Classifier, max_bytes: int, max_waiting: int, origins: Sequence[str] = ()
) -> FastAPI:
    """An ASGI app that holds at most `max_waiting` requests beside those that are being classified."""
    app = FastAPIOffline(
        title="skinedge",
        version=__version__,
        description=NOT_A_DIAGNOSIS,
        redoc_url=None,
        exception_handlers={HTTPException: _Refusal.of},
        telemetry=dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False),
    )
    if origins:
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    pool = ThreadPoolExecutor(classifier.threads, "skinedge-serve")
    places = asyncio.Semaphore(classifier.threads + max_waiting)

    def answer(body: bytes, content_type: str) -> str:
        is_form = content_type.lower().startswith("multipart/form-data")
        name, picture = _file_field(body, content_type) if is_form else ("", body)
        return json.dumps(replace(classifier.classify(picture), path=name or "-"), default=vars)

    @app.post("/classify", **_CLASSIFY)
    async def classify(request: Request) -> Response:
        """Classify one picture, sent as the body or as the form field `file`."""
        if places.locked():
            raise HTTPException(503, "too many requests are waiting", {"Retry-After": "1"})
        async with places:
            body, content_type = await _body(request, max_bytes), request.headers.get("content-type", "")
            record = await asyncio.wrap_future(pool.submit(answer, body, content_type))
        return Response(record, media_type="application/json", headers={"Cache-Control": "no-store"})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, with the model's id."""
        return {"status": "ok", "model": classifier.bundle.model, "version": __version__}

    return app


async def _body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the body is larger than the limit of {max_bytes / 1e6:g} MB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    chunks, length = [], 0
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                chunks.append(chunk)
                length += len(chunk)
                if length > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {UPLOAD_SECONDS} seconds") from None
    return b"".join(chunks)


def _file_field(body: bytes, content_type: str) -> tuple[str, bytes]:
    """The name and content of a form's `file`. Starlette's parser would put a large one on disk."""
    parts: list[Any] = []

    def add(part: Any) -> None:
        parts.append(part)
        if len(parts) > _MAX_PARTS:
            raise ValueError(f"it has over {_MAX_PARTS} fields")

    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, add, add, {"MAX_MEMORY_FILE_SIZE": math.inf})
        parser.write(body)
        parser.finalize()
    except ValueError as error:
        raise HTTPException(400, f"cannot read the form: {error}") from None
    files = [part for part in parts if part.field_name == b"file"]
    if len(files) != 1:
        raise HTTPException(400, f"expected one whole form field named file, got {len(files)}")
    if not hasattr(file := files[0], "file_object"):  # It was sent without a file name.
        return "", file.value or b""
    return file.file_name.decode(errors="replace"), file.file_object.getvalue()


class _Refusal(Response):
    """Sent at once. The rest of the body is then discarded, or a client that is still sending would see a
    broken connection instead."""

    @classmethod
    async def of(cls, request: Request, error: HTTPException) -> "_Refusal":
        headers = {**(error.headers or {}), "Connection": "close"}
        return cls(json.dumps({"detail": error.detail}), error.status_code, headers, "application/json")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        if self.status_code in (413, 503):
            with suppress(TimeoutError):
                async with asyncio.timeout(5):
                    while (await receive()).get("more_body"):
                        pass
        await send({"type": "http.response.body"})


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SkinedgeError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer's body waits 40 ms.
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
