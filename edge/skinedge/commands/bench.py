import io
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import click

from .. import device
from ..backends.choose import BACKENDS
from ..drawn import lesion
from ..errors import BackendError, SkinedgeError
from ..files import walked
from ..text import printable, table
from ..timing import measure
from .options import comma_separated, format_option, model_options, say


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--runs", type=click.IntRange(1), default=50)
@click.option(
    "--compare-backends", metavar="A,B", callback=comma_separated, help=f"Of {', '.join(BACKENDS)}."
)
@click.option("--compare-threads", metavar="N,M", callback=comma_separated)
@format_option("text", "json")
@model_options
def bench(
    paths: tuple[str, ...],
    runs: int,
    compare_backends: list[str] | None,
    compare_threads: list[str] | None,
    form: str,
    **model: Any,
) -> None:
    """Time each stage and member on this device. Without PATH, on a drawn 600x450 JPEG."""
    drawn = io.BytesIO()
    lesion().save(drawn, "JPEG", quality=95)
    pictures = list(walked(paths)) if paths else [drawn.getvalue()]
    if not pictures:
        raise SkinedgeError(f"no pictures in {', '.join(paths)}")
    threads = [click.IntRange(1, 256)(count) for count in compare_threads or []] or [model["threads"]]
    settings = [
        model | {"backend": b, "threads": t}
        for b, t in product(compare_backends or [model["backend"]], threads)
    ]
    if len(settings) == 1:
        measured = [measure(pictures, runs, **settings[0])]
    else:  # A process for each, or they would share one first run and one peak of memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            measured = []
            for each in settings:
                try:
                    measured.append(pool.submit(measure, pictures, runs, **each).result())
                except BackendError as error:
                    say(f"Not timed, backend {each['backend']}: {error}")
        if not measured:
            raise SkinedgeError("none of the backends can run here")

    versions = device.versions()
    if form == "json":
        click.echo(json.dumps({"device": device.name(), "versions": versions, "configurations": measured}))
        return
    click.echo(printable(device.name()))
    click.echo(", ".join(f"{name} {number}" for name, number in versions.items()))
    for configuration in measured:
        click.echo("\n" + _text(configuration))


def _text(measured: dict[str, Any]) -> str:
    rows = [
        [
            stage["name"],
            stage["backend"] or "",
            str(stage["threads"]),
            f"{stage['bytes'] / 1e6:.2f}" if stage["bytes"] else "",
            *(f"{stage[key]:.1f}" for key in ("first_ms", "median_ms", "p90_ms", "p99_ms")),
        ]
        for stage in measured["stages"]
    ]
    heading = ["stage", "backend", "threads", "MB", "first ms", "median", "p90", "p99"]
    heat = {None: "not told by this system", False: "none", True: "YES, so these times are too slow"}
    return "\n".join([
        "Backend {backend}, threads {threads}, {runs} runs".format(**measured),
        table([heading, *rows], left=2),
        "Loading: {load_ms} ms. In a batch: {pictures_per_second} pictures a second.".format(**measured),
        f"Peak memory: {measured['peak_memory_mb'] or '?'} MB. "
        f"Thermal throttling: {heat[measured['throttled']]}"
        + (f", at {measured['celsius']:.0f} C." if measured["celsius"] else "."),
    ])  # fmt: skip
