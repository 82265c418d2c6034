import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..text import printable, table
from .data_options import data_options
from .options import FOLDER, extra, format_option, say

if TYPE_CHECKING:
    from skinedge_export.data.samples import DataOptions


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@data_options
@format_option("text", "json")
def dataset(data: tuple[Path, ...], data_options: "DataOptions", form: str) -> None:
    """Show what train would read from folders of labelled pictures, and what it would leave out."""
    with extra("export"):
        from skinedge_export.data.dataset import for_training

    found = for_training(data, data_options)
    for line in found.findings.lines(most=None if form == "json" else 5):
        say(line)
    if form == "text":
        lines = [*(f"Read {line}" for line in found.findings.read), "", found.summary(), ""]
        click.echo("\n".join([*map(printable, lines), table(found.table(), left=2)]))
        return
    for part, samples in found.parts.items():
        for sample in samples:
            record = {"path": str(sample.path), "label": sample.label, "malignant": sample.malignant}
            record |= {"group": sample.group, "part": "val" if part == "validation" else part}
            click.echo(json.dumps(record | {"modality": sample.modality}))
