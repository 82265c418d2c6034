from pathlib import Path

import click

from ..text import table
from .options import FOLDER, comma_separated, extra, say

FORMATS = ("tflite", "onnx")
NEXT = {
    "runner": "skinedge classify PICTURE --bundle {}",
    "phone": "put the ensemble files from {} in your app, and test it on the drawn pictures beside them",
    "web": "serve {} over HTTPS, or try it with python -m http.server --bind 127.0.0.1 in that folder",
}


@click.command()
@click.argument("run", required=False, type=FOLDER)
@click.option("--out", metavar="DIR", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--target", type=click.Choice(list(NEXT)), default="runner")
@click.option("--format", "formats", type=click.Choice(FORMATS), multiple=True, default=FORMATS)
@click.option("--precision", type=click.Choice(["int8", "float16", "float32"]), default="int8")
@click.option(
    "--members", metavar="A,B", callback=comma_separated, help="Write only these, with their own threshold."
)
def export(
    run: Path | None,
    out: Path,
    target: str,
    formats: tuple[str, ...],
    precision: str,
    members: list[str] | None,
) -> None:
    """Write a trained RUN as a bundle, and check it. Without RUN, the shipped model."""
    with extra("export"):
        from skinedge_export import export as write

    checks = write(
        run or "shipped", out, formats=formats, precision=precision, target=target, members=members
    )
    rows = [
        [
            c.name,
            c.format,
            _size(c.bytes),
            f"{c.equal_labels:.0%}",
            "" if c.drift is None else f"{c.drift:.3f}",
        ]
        for c in checks
    ]
    for form in dict.fromkeys(check.format for check in checks):
        sizes = (c.bytes or 0 for c in checks if c.format == form and not c.name.startswith("ensemble"))
        rows.append(["all graphs", form, _size(sum(sizes)), "", ""])
    click.echo(table([["graph", "format", "size", "equal labels", "drift"], *rows], left=2))
    against = "the float models" + " (for the ensemble, the runner)" * (target == "phone")
    click.echo(f"Against {against}, on {checks[0].pictures}. Drift is the probability that moved.")
    say(f"Done. Next: {NEXT[target].format(out)}")


def _size(count: int | None) -> str:
    return "" if count is None else f"{count / 1e6:.2f} MB"
