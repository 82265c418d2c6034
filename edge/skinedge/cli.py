"""The `skinedge` command. Each subcommand is a module of `commands`, imported when it is called."""

import gc
import importlib
import io
import os
import sys
import warnings
from typing import Any

import click

from . import __version__
from .errors import SkinedgeError
from .limits import MAX_PIXELS

COMMANDS = (
    "classify", "watch", "serve", "bench", "info", "dataset", "train", "calibrate", "export", "evaluate",
)  # fmt: skip


class CannotRun(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.disable()  # Imports make many objects and no garbage.
        try:
            return getattr(importlib.import_module(f"skinedge.commands.{cmd_name}"), cmd_name)
        finally:
            gc.enable()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)
        except MemoryError:
            raise CannotRun("out of memory") from None
        except (SkinedgeError, OSError) as error:
            from .text import printable

            raise CannotRun("\n".join(map(printable, str(error).split("\n")))) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="skinedge")
def cli() -> None:
    """Classify pictures of skin lesions, offline. This supports a clinician and never diagnoses."""


def _set_up_pillow() -> None:
    """Global settings, which only the command may change: a library leaves them to its host."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\b")  # About metadata that we do not use.


def main() -> None:
    # OpenBLAS starts threads that spin while the graphs need the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("SKINEDGE_VERBOSE", "0")  # This process's standard error is ours to keep quiet.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _set_up_pillow()
    try:
        cli()
    finally:
        gc.freeze()  # Spares the exit a sweep of everything that was imported.
