import json
import shutil
import sys
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ..classifier import Classifier
from ..stream import Update, classify_frames
from ..text import NOT_A_DIAGNOSIS, counted, headline
from .options import extra, format_option, model_options, note_early_exit, say


@click.command()
@click.argument("source", default="0")
@format_option("text", "json")
@click.option(
    "--capture",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save the sharpest frame of each steady view, with its result.",
)
@model_options
def watch(source: str, form: str, capture: Path | None, **model: Any) -> None:
    """Classify a camera (by number or device; 0 by default) or a video file, until it ends or Ctrl-C.

    Exit status: 0 at the end of a file, 2 if the source cannot be opened or the camera is lost.
    """
    with extra("camera"):
        from ..video import frames

    in_place, count, saved = form == "text" and sys.stdout.isatty(), 0, set[Path]()
    with Classifier(**model) as classifier, ExitStack() as at_end:
        note_early_exit(classifier, model["early_exit"])
        say(NOT_A_DIAGNOSIS)
        if in_place:
            at_end.callback(click.echo)
        times = deque([time.perf_counter()], maxlen=30)
        for update in classify_frames(classifier, frames(source, capture is not None), capture=capture):
            count += 1
            times.append(time.perf_counter())
            rate = (len(times) - 1) / (times[-1] - times[0])
            if update.captured:
                saved.add(update.captured)
            if form == "json":
                click.echo(_record(update, source, rate))
            elif in_place:
                width = shutil.get_terminal_size().columns - 1
                click.echo(f"\r{_line(update, rate, len(saved))[:width]:{width}}", nl=False)
            else:
                click.echo(_line(update, rate, len(saved)))
    say(f"Classified {count} of {update.frame + 1} frames, at {rate:.1f} frames a second.")
    if capture:
        say(f"Saved {counted(len(saved), 'steady view')} in {capture}.")


def _record(update: Update, source: str, rate: float) -> str:
    captured = update.captured and str(update.captured)
    more = {"path": source, "frame": update.frame, "fps": round(rate, 1), "captured": captured}
    return json.dumps(vars(update.result) | more, default=vars)


def _line(update: Update, rate: float, saved: int) -> str:
    result = update.result
    notes = f"{saved} saved  " * bool(saved) + "REFER  " * bool(result.refer)
    doubt = ", less sure without a dermatoscope" * (result.status == "ok" and result.modality == "clinical")
    return f"{update.seconds:6.1f} s {rate:5.1f} frames/s  {notes}{headline(result)}{doubt}"
