import ipaddress
from typing import Any

import click

from ..classifier import Classifier
from ..limits import MAX_BYTES
from .options import extra, model_options, note_early_exit, say


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one.")
@click.option(
    "--max-body",
    metavar="MB",
    type=click.IntRange(1, MAX_BYTES // 10**6),
    default=50,
    help="Refuse a larger request.",
)
@click.option(
    "--max-waiting",
    metavar="N",
    type=click.IntRange(0),
    default=32,
    help="Refuse a request while this many wait.",
)
@click.option(
    "--allow-origin", "origins", metavar="URL", multiple=True, help="Let this site's pages read results."
)
@model_options
def serve(
    host: str, port: int, max_body: int, max_waiting: int, origins: tuple[str, ...], **model: Any
) -> None:
    """Classify pictures over HTTP: POST /classify, GET /health, and an OpenAPI page at /docs."""
    with extra("serve"):
        from .. import server

    with Classifier(**model) as classifier, server.listen(host, port) as listener:
        note_early_exit(classifier, model["early_exit"])
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            say("Anyone who can reach this address can use it, and pictures travel unencrypted.")
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        app = server.create_app(classifier, max_body * 10**6, max_waiting, [o.rstrip("/") for o in origins])
        say(f"Listening on {url} (the OpenAPI page is at /docs). Stop with Ctrl-C.")
        server.server_for(app).run([listener])
