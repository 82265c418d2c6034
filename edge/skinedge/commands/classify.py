import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..classifier import Classifier
from ..errors import SkinedgeError
from ..files import walked
from ..lesion import combine
from ..picture import MAX_BYTES
from ..report import as_csv, as_json
from ..result import Result
from ..text import as_text, counted, headline
from .options import format_option, model_options, note_early_exit, say


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@format_option("text", "json", "csv")
@click.option("--lesion", is_flag=True, help="Take all pictures as views of one lesion, and give one result.")
@click.option(
    "--explain",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each lesion's mask, and a picture that explains its result.",
)
@model_options
def classify(paths: tuple[str, ...], form: str, lesion: bool, explain: Path | None, **model: Any) -> None:
    """Classify pictures. PATH is a file, a folder, or - for a picture on standard input.

    Exit status: 0 if every picture was classified, 1 if one was not, 2 if nothing could run.
    With --lesion, an unusable view beside a usable one does not count.
    """
    classifier = Classifier(**model)
    note_early_exit(classifier, model["early_exit"])
    seen: Counter[str] = Counter()  # The statuses, and the files that are no pictures.
    given = (sys.stdin.buffer.read(MAX_BYTES + 1) if path == "-" else path for path in paths)
    sources = walked(given, lambda path: seen.update(["other"]))
    if explain:
        from ..explain.folder import save_into

        if not classifier.bundle.segmenter:
            say("This bundle has no segmenter, so there are no outlines. Training on masks gives it one.")
        results = save_into(explain, classifier.explain_many(sources), classifier.threads)
    else:
        results = classifier.classify_many(sources)

    def noted(result: Result) -> Result:
        seen[result.status] += 1
        return replace(result, path="-") if result.path is None else result

    def others() -> str:
        return f"Passed over {counted(seen['other'], 'other file')}."

    first = next(results, None)
    if first is None:
        raise SkinedgeError(f"no pictures in {', '.join(paths)}" + f". {others()}" * bool(seen["other"]))
    results, title = map(noted, _with_progress(itertools.chain([first], results))), None
    if lesion:
        views = list(results)
        for view in views:
            if view.status != "ok":
                say(f"Passed over {view.path}. {headline(view)}")
        results = iter([combine(views, classifier.bundle, classifier.vote)])
        title = f"One lesion, from {seen['ok']} of {counted(len(views), 'picture')}"
    for text in _formatted(form, results, classifier, title):
        click.echo(text)
    if seen["other"]:
        say(others())
    sys.exit(1 if seen["error"] or (seen["unusable"] and not (lesion and seen["ok"])) else 0)


def _formatted(
    form: str, results: Iterable[Result], classifier: Classifier, title: str | None
) -> Iterator[str]:
    if form == "csv":
        return as_csv(results, classifier.bundle.classes, [member.name for member in classifier.members])
    return as_json(results) if form == "json" else as_text(results, classifier.bundle, title)


def _with_progress(results: Iterable[Result]) -> Iterable[Result]:
    """A progress bar, where the results themselves do not show in the terminal."""
    if sys.stdout.isatty() or not sys.stderr.isatty():
        return results
    from tqdm import tqdm

    return tqdm(results, unit=" pictures", delay=1, leave=False)
