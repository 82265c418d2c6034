"""What several commands share."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..backends.choose import BACKENDS
from ..backends.session import quiet
from ..errors import SkinedgeError
from ..text import printable
from ..vote import RULES

if TYPE_CHECKING:
    from ..classifier import Classifier

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

bundle_option = click.option(
    "--bundle", metavar="DIR", help="A bundle's folder.  [default: the shipped model]"
)


def format_option(*choices: str) -> Callable[..., Any]:
    return click.option("--format", "form", type=click.Choice(choices), default=choices[0])


def comma_separated(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",") if item.strip()]


def pairs(ctx: click.Context, param: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    if wrong := [item for item in items if "=" not in item]:
        raise click.BadParameter(f"expected KEY=VALUE, got {wrong[0]!r}")
    return dict(item.split("=", 1) for item in items)


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that are `Classifier`'s arguments."""
    return bundle_option(running_options(command))


def running_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """All of those but the bundle."""
    for option in reversed([
        click.option("--vote", type=click.Choice(RULES), help="[default: the bundle's, usually max]"),
        click.option("--members", metavar="A,B", callback=comma_separated, help="Only these vote."),
        click.option(
            "--threshold", metavar="T", type=float,
            help="Refer from this malignancy, 0 to 1.  [default: the bundle's, for each modality]",
        ),
        click.option("--early-exit", is_flag=True, help="Skip the other members where the first is sure."),
        click.option("--backend", type=click.Choice(BACKENDS), default="auto"),
        click.option("--delegate", metavar="LIB", help="A TFLite delegate library for the CNN members."),
        click.option(
            "--delegate-option", "delegate_options", metavar="KEY=VALUE", multiple=True, callback=pairs
        ),
        click.option("--threads", type=click.IntRange(1, 256), help="[default: every core, up to 8]"),
        click.option("--gate/--no-gate", default=True, help="Refuse pictures that the model cannot judge."),
    ]):  # fmt: skip
        command = option(command)
    return command


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def note_early_exit(classifier: "Classifier", asked: bool) -> None:
    if asked and not classifier.early_exit:
        say("Every member runs: this bundle has no early-exit rule for these members and this vote.")


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an optional part: keeps them quiet, and names the extra if one is missing."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # A third faster, but off by default on AMD.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    try:
        with quiet():
            yield
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
    except ModuleNotFoundError as error:
        raise SkinedgeError(
            f"this command needs the {name} extra ({error.name} is missing): "
            f'in a clone, run pip install ".[{name}]"'
        ) from error
