"""The options of every command that reads a data set."""

import functools
from collections.abc import Callable
from typing import Any

import click

from .options import FILE, comma_separated, extra

_OPTIONS = [
    click.option("--labels", metavar="TABLE", type=FILE, help="[default: DATA's own tables, or its folders]"),
    click.option("--split", metavar="TABLE", type=FILE, help="A table with the columns image_id and split."),
    click.option("--label-column", metavar="NAME", help="The column of classes.  [default: by its heading]"),
    click.option("--id-column", metavar="NAME", help="The column of file names.  [default: by its heading]"),
    click.option(
        "--malignant",
        metavar="A,B",
        callback=comma_separated,
        help="Every malignant class.  [default: the well-known names]",
    ),
]


def data_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass them to the command as one `DataOptions`, named `data_options`."""

    @functools.wraps(command)
    def gathered(**arguments: Any) -> Any:
        with extra("export"):
            from skinedge_export.data.samples import DataOptions

        given = {name: arguments.pop(name) for name in DataOptions.__dataclass_fields__}
        return command(data_options=DataOptions(**given), **arguments)

    return functools.reduce(lambda function, option: option(function), reversed(_OPTIONS), gathered)
