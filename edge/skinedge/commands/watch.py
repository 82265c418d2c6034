import json
import shutil
import sys
from typing import Any

import click

from ..classifier import Classifier
from ..text import NOT_A_DIAGNOSIS, headline
from .options import extra, format_option, model_options, say


@click.command()
@click.argument("source", default="0")
@format_option("text", "json")
@model_options
def watch(source: str, form: str, **model: Any) -> None:
    """Classify a camera (by number or device; 0 by default) or a video file, until it ends or Ctrl-C."""
    with extra("camera"):
        from .. import video

    classifier = Classifier(**model)
    say(NOT_A_DIAGNOSIS)
    in_place, count = form == "text" and sys.stdout.isatty(), 0
    for frame, result, rate in video.watch(classifier, source):
        count += 1
        if form == "json":
            click.echo(json.dumps(result.to_dict() | {"frame": frame.number, "fps": round(rate, 1)}))
            continue
        line = (
            f"{frame.seconds:6.1f} s {rate:5.1f} frames/s  {'REFER  ' * bool(result.refer)}{headline(result)}"
        )
        width = shutil.get_terminal_size().columns - 1
        click.echo(f"\r{line[:width]:{width}}" if in_place else line, nl=not in_place)
    if in_place:
        click.echo()
    say(f"Classified {count} of {frame.number + 1} frames, at {rate:.1f} frames a second.")
