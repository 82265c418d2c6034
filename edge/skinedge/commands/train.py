from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from .data_options import data_options
from .options import FOLDER, extra, pairs, say


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@click.option(
    "--out",
    metavar="RUN",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder.",
)
@click.option("--recipe", metavar="NAME|FILE", help="[default: the starting run's, or else default]")
@click.option("--start-from", metavar="RUN|shipped", help="Fine-tune this model.")
@click.option("--sensitivity", type=float, help="The share of malignant lesions to refer.  [default: 0.95]")
@data_options
@click.option(
    "--negatives", metavar="DIR", multiple=True, type=FOLDER, help="Pictures for the gate to refuse."
)
@click.option(
    "--clinical", metavar="DIR", multiple=True, type=FOLDER, help="Clinical photos for the gate to refuse."
)
@click.option("--epochs", type=click.IntRange(1), help="[default: the recipe's]")
@click.option(
    "--set",
    "changes",
    metavar="[NAME.]KEY=VALUE",
    multiple=True,
    callback=pairs,
    help="Change a key of the recipe, everywhere or for one member.",
)
@click.option(
    "--folds", type=click.IntRange(2, 100), help="Cross-validate: train and measure this many runs."
)
@click.option(
    "--member",
    "members",
    metavar="NAME",
    multiple=True,
    help="Train only this member, the gate or the segmenter.",
)
@click.option("--weights", metavar="DIR", type=FOLDER, help="ImageNet weights.  [default: downloaded]")
@click.option("--licence", metavar="TEXT", help="The model's licence, for the bundle's manifest.")
def train(data_options: Any, **options: Any) -> None:
    """Train an ensemble on folders of labelled pictures. The same command goes on where it was stopped."""
    with extra("export"):
        from skinedge_export import comparison, cross_validation, train

    result = train(**options, **asdict(data_options), log=say)
    if options["folds"]:
        click.echo(cross_validation.as_table(result["folds"]))
    elif result["finished"]:
        if compared := result["comparison"]:
            click.echo(f"{comparison.as_table(compared)}\n{comparison.verdict(compared)}")
        say(f"Done. Next: skinedge export {options['out']} --out DIR")
