from pathlib import Path
from typing import Any

import click

from ..text import table
from .options import FILE, FOLDER, comma_separated, extra, pairs, say


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@click.option("--out", metavar="RUN", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--recipe", metavar="NAME|FILE", default="default")
@click.option(
    "--labels", metavar="TABLE", type=FILE, help="[default: DATA's own tables, or its class folders]"
)
@click.option("--split", metavar="TABLE", type=FILE, help="Columns image_id and split.  [default: by lesion]")
@click.option("--malignant", metavar="A,B", callback=comma_separated, help="[default: the well-known names]")
@click.option(
    "--negatives", metavar="DIR", multiple=True, type=FOLDER, help="Pictures for the gate to refuse."
)
@click.option(
    "--clinical", metavar="DIR", multiple=True, type=FOLDER, help="Negatives taken without a dermatoscope."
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
@click.option(
    "--start-from",
    "start",
    metavar="RUN",
    type=FOLDER,
    help="Networks of the same name go on from this run's.",
)
@click.option("--licence", metavar="TEXT", help="The model's licence, for the bundle's manifest.")
def train(
    recipe: str, epochs: int | None, changes: dict[str, str], folds: int | None, **options: Any
) -> None:
    """Train an ensemble on folders of labelled pictures. The same command goes on where it was stopped."""
    with extra("export"):
        from skinedge_export import cross_validation as folding
        from skinedge_export.recipe import load_recipe
        from skinedge_export.training import pipeline as training

    request = training.Request(recipe=load_recipe(recipe, epochs, changes), **options)
    if folds:
        click.echo(table(folding.cross_validate(request, folds, say)))
    elif training.train(request, say):
        say(f"Done. Next: skinedge export {request.out} --out DIR")
