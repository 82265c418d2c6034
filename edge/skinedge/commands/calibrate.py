from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from .data_options import data_options
from .options import FOLDER, extra, say


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=FOLDER)
@click.option(
    "--out",
    metavar="RUN",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The new run's folder.",
)
@click.option("--start-from", metavar="RUN|shipped", default="shipped", help="The model to calibrate.")
@click.option("--sensitivity", default=0.95, help="The share of malignant lesions to refer.")
@data_options
def calibrate(
    data: tuple[Path, ...], out: Path, start_from: str, sensitivity: float, data_options: Any
) -> None:
    """Fit a model's calibration and referral threshold to your labelled pictures, with no training."""
    with extra("export"):
        from skinedge_export import calibrate, comparison

    figures = calibrate(
        data, out, start_from=start_from, sensitivity=sensitivity, log=say, **asdict(data_options)
    )
    click.echo(comparison.as_table(figures))
    say(f"Done. Next: skinedge export {out} --out DIR")
