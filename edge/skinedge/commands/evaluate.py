import json
from pathlib import Path
from typing import Any

import click

from ..classifier import Classifier
from ..report import printable, table
from .options import FILE, FOLDER, extra, format_option, model_options


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@click.option(
    "--labels", metavar="TABLE", type=FILE, help="[default: DATA's own tables, or its class folders]"
)
@format_option("text", "json")
@click.option("--report", metavar="FILE.html", type=click.Path(dir_okay=False, path_type=Path))
@model_options
def evaluate(
    data: tuple[Path, ...], labels: Path | None, form: str, report: Path | None, **model: Any
) -> None:
    """Measure a bundle on labelled pictures, leaving out those it was trained or tuned on."""
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"expected a name that ends in .html, got {report}", param_hint="--report")
    with extra("export"):
        from skinedge_export import storage
        from skinedge_export.evaluation import evaluate, tables

    classifier = Classifier(**model)
    evaluation = evaluate.evaluate(data, labels, classifier)
    if form == "json":
        click.echo(json.dumps(evaluation.summary))
    else:
        click.echo("\n".join(map(printable, tables.introduction(evaluation.summary))))
        for title, rows in tables.tables(evaluation.summary):
            click.echo(f"\n{click.style(title, bold=True)}\n{table(rows)}")
    if report:
        with extra("export"):
            from skinedge_export.evaluation.page import page
        storage.write(report, page(evaluation, classifier.bundle))
