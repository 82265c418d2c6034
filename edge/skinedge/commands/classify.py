import itertools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..classifier import Classifier
from ..errors import SkinedgeError
from ..picture import MAX_BYTES
from ..report import FORMATS
from ..result import Result
from .options import format_option, model_options, say


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@format_option(*FORMATS)
@click.option(
    "--explain",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each lesion's mask, and a picture that explains its result.",
)
@model_options
def classify(paths: tuple[str, ...], form: str, explain: Path | None, **model: Any) -> None:
    """Classify pictures. PATH is a file, a folder, or - for a picture on standard input.

    Exit status: 0 if every picture was classified, 1 if one was not, 2 if nothing could run.
    """
    classifier = Classifier(**model)
    sources = (sys.stdin.buffer.read(MAX_BYTES + 1) if path == "-" else path for path in paths)
    if explain:
        from ..album import explain_into

        if not classifier.bundle.segmenter:
            say("This bundle has no segmenter, so there are no outlines. Training on masks gives it one.")
        results = explain_into(explain, classifier, sources)
    else:
        results = classifier.classify_many(sources)
    first = next(results, None)
    if first is None:
        raise SkinedgeError(f"no pictures in {', '.join(paths)}")
    statuses = set()

    def noted(results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            statuses.add(result.status)
            yield replace(result, path="-") if result.path is None else result

    for text in FORMATS[form](noted(_counted(itertools.chain([first], results))), classifier):
        click.echo(text)
    sys.exit(0 if statuses == {"ok"} else 1)


def _counted(results: Iterable[Result]) -> Iterable[Result]:
    """A progress bar, where the results themselves do not show in the terminal."""
    if sys.stdout.isatty() or not sys.stderr.isatty():
        return results
    from tqdm import tqdm

    return tqdm(results, unit=" pictures", delay=1, leave=False)
