"""Writes reference.md from the commands' help and the Python API's docstrings."""

import ast
import inspect
import textwrap
from pathlib import Path

import click

from skinedge.cli import cli

DOCS = Path(__file__).parent
API = {
    "skinedge": [("edge/skinedge/classifier.py", "Classifier")],
    "skinedge.lesion": [("edge/skinedge/lesion.py", "combine")],
    "skinedge.stream": [("edge/skinedge/stream.py", "classify_frames")],
    "skinedge_export": [
        ("export/skinedge_export/api.py", "train"),
        ("export/skinedge_export/api.py", "calibrate"),
        ("export/skinedge_export/exporting.py", "export"),
        ("export/skinedge_export/evaluation/evaluate.py", "evaluate"),
        ("export/skinedge_export/evaluation/evaluate.py", "rank"),
    ],
}
METHODS = ("classify", "classify_many", "classify_lesion", "explain", "explain_many", "close")


def commands():
    parent = click.Context(cli, info_name="skinedge", terminal_width=110, **cli.context_settings)
    for name in cli.list_commands(parent):
        command = cli.get_command(parent, name)
        yield f"### {name}\n\n```\n{command.get_help(click.Context(command, parent, name))}\n```"


def entry(title, function, documented):
    """From the source, so that TensorFlow need not be imported."""
    arguments = function.args
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    for argument in (*arguments.args, *arguments.kwonlyargs):
        argument.annotation = None
    call = textwrap.fill(f"{title}({ast.unparse(arguments)})", 110, subsequent_indent="    ")
    return f"### {title}\n\n```\n{call}\n\n{inspect.cleandoc(ast.get_docstring(documented))}\n```"


def functions():
    for module, places in API.items():
        for file, name in places:
            body = ast.parse((DOCS.parent / file).read_text(encoding="utf-8")).body
            node = next(node for node in body if getattr(node, "name", None) == name)
            methods = {getattr(child, "name", None): child for child in node.body}
            yield entry(f"{module}.{name}", methods.get("__init__", node), node)
            yield from (entry(f"{name}.{m}", methods[m], methods[m]) for m in METHODS if m in methods)


def page():
    opening = (
        "This page is written from the code. [Classifying](classifying.md#the-result) has a result's keys."
    )
    return "\n\n".join(["# Reference", opening, "## Commands", *commands(), "## Python", *functions()]) + "\n"


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(page(), encoding="utf-8")
