import json
from pathlib import Path
from typing import Any

import click

from ..classifier import Classifier
from ..text import printable, table
from .options import FILE, FOLDER, extra, format_option, running_options


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@click.option(
    "--labels", metavar="TABLE", type=FILE, help="[default: DATA's own tables, or its class folders]"
)
@format_option("text", "json")
@click.option("--report", metavar="FILE.html", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--bundle",
    "bundles",
    metavar="DIR",
    multiple=True,
    help="Several are ranked.  [default: the shipped model]",
)
@click.option(
    "--cost-weight", type=click.FloatRange(0, 1), default=0.1, help="Of size and time, in a ranking."
)
@running_options
def evaluate(
    data: tuple[Path, ...],
    labels: Path | None,
    form: str,
    report: Path | None,
    bundles: tuple[str, ...],
    cost_weight: float,
    **model: Any,
) -> None:
    """Measure a bundle on labelled pictures, leaving out those it was trained or tuned on."""
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"expected a name that ends in .html, got {report}", param_hint="--report")
    if report and len(bundles) > 1:
        raise click.BadParameter(f"a report is of one bundle, got {len(bundles)}", param_hint="--report")
    with extra("export"):
        from skinedge_export import storage
        from skinedge_export.data.dataset import DataOptions, Findings, read_datasets
        from skinedge_export.evaluation import evaluate, ranking, tables

    classifier, *others = (Classifier(bundle, **model) for bundle in bundles or [None])
    findings = Findings()
    samples = read_datasets(data, DataOptions(labels), findings)
    if others:
        ranked = ranking.rank(samples, findings, [classifier, *others], cost_weight)
        lines = [f"{ranked['pictures']:,} pictures that none of the bundles saw.", *ranked["findings"], ""]
        text = "\n".join([*map(printable, lines), table(tables.ranking(ranked))])
        click.echo(json.dumps(ranked) if form == "json" else text)
        return
    evaluation = evaluate.evaluate(samples, findings, classifier)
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
