from pathlib import Path
from typing import Any

import click

from .options import FILE, FOLDER, comma_separated, extra, say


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
    "--member", "members", metavar="NAME", multiple=True, help="Train only this member, or the gate."
)
@click.option(
    "--weights", metavar="DIR", type=FOLDER, help="ImageNet weights.  [default: from huggingface.co]"
)
@click.option(
    "--start-from", "start", metavar="RUN", type=FOLDER, help="Networks of the same name go on from this run's."
)
@click.option("--licence", metavar="TEXT", help="The model's licence, for the bundle's manifest.")
def train(recipe: str, epochs: int | None, **options: Any) -> None:
    """Train an ensemble on folders of labelled pictures. The same command goes on where it was stopped."""
    with extra("export"):
        from skinedge_export import training
        from skinedge_export.recipe import load_recipe

    training.train(training.Request(recipe=load_recipe(recipe, epochs), **options), say)
