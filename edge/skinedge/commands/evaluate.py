import json
from pathlib import Path
from typing import Any

import click

from ..classifier import Classifier
from .data_options import data_options
from .options import FOLDER, extra, format_option, running_options

OUTPUT = click.Path(dir_okay=False, path_type=Path)


def share(text: str) -> float:
    """From 0.02, 0,02 or 2%."""
    try:
        return float(text.strip().removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        raise click.BadParameter(f"expected a share such as 0.02 or 2%, got {text!r}") from None


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@data_options
@click.option(
    "--by",
    metavar="COLUMN",
    multiple=True,
    help="Give figures for each value of a column, of source or of modality. A,B crosses two.",
)
@click.option("--prevalence", metavar="P", type=share, help="Of malignant lesions, as in 0.02 or 2%.")
@format_option("text", "json")
@click.option("--report", metavar="FILE.html", type=OUTPUT, help="Write a page for a clinical reader.")
@click.option("--predictions", metavar="FILE.csv", type=OUTPUT, help="Write a row for each picture.")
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
    data_options: Any,
    by: tuple[str, ...],
    prevalence: float | None,
    form: str,
    report: Path | None,
    predictions: Path | None,
    bundles: tuple[str, ...],
    cost_weight: float,
    **model: Any,
) -> None:
    """Measure a bundle on labelled pictures, leaving out those it was trained or tuned on.

    With --split, only the test part is measured.
    """
    if (report or predictions) and len(bundles) > 1:
        raise click.UsageError(f"--report and --predictions are of one bundle, got {len(bundles)}")
    with extra("export"):
        from skinedge_export.evaluation import terminal
        from skinedge_export.evaluation.evaluate import evaluate, rank

    classifiers = [Classifier(bundle, **model) for bundle in bundles or [None]]
    shared = {**vars(data_options), "by": by, "prevalence": prevalence}
    if len(classifiers) > 1:
        summary = rank(data, classifiers, cost_weight=cost_weight, **shared)
        lines = terminal.ranking(summary)
    else:
        summary = evaluate(data, classifiers[0], report=report, predictions=predictions, **shared)
        lines = terminal.evaluation(summary)
    click.echo(json.dumps(summary) if form == "json" else "\n".join(lines))
