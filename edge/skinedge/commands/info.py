import json
import textwrap

import click
import msgspec

from .. import device
from ..backends.choose import open_graph
from ..bundle import Bundle
from ..errors import BackendError
from ..report import printable, table
from .options import bundle_option, format_option


@click.command()
@bundle_option
@format_option("text", "json")
def info(bundle: str | None, form: str) -> None:
    """Describe the bundle, and tell which backends can run it here."""
    loaded = Bundle(bundle)
    for file in loaded.files:
        file.read()
    backends = {name: _try(loaded, name) for name in ("cpu", "gpu", "onnx")}
    if form == "json":
        here = {"device": device.name(), "versions": device.versions(), "backends": backends}
        click.echo(
            json.dumps(
                {"bundle": str(loaded.folder), "manifest": msgspec.to_builtins(loaded.manifest), **here}
            )
        )
        return
    threshold = loaded.voters().threshold
    referred = f"from a malignancy of {threshold:.3f}" if threshold else "every picture"
    facts = [
        [
            "Bundle",
            f"{loaded.folder} (format {loaded.manifest.format}, {loaded.precision}, checksums right)",
        ],
        ["Trained on", ", ".join(loaded.manifest.training.data)],
        ["Licence", loaded.licence],
        ["Vote", f"{loaded.vote}; refers {referred}"],
        ["Device", device.name()],
    ]
    if quality := loaded.manifest.quality:
        tested = f"{quality.test_pictures} test pictures"
        facts.insert(3, ["Quality", f"balanced accuracy {quality.balanced_accuracy:.3f} on {tested}"])
    classes = [[c, loaded.names[c], "malignant" * (c in loaded.malignant)] for c in loaded.classes]
    rows = [
        [
            graph.name,
            f"weight {loaded.modalities[0].weights.get(graph.name, 0):.2f}" * (graph in loaded.members),
            ", ".join(
                f"{form} {file.path.stat().st_size / 1e6:.2f} MB" for form, file in graph.files.items()
            ),
        ]
        for graph in loaded.graphs
    ]
    usable = [
        [name, "usable" if b["usable"] else "not usable", str(b["reason"])] for name, b in backends.items()
    ]
    click.echo(table(facts, left=2))
    for title, cells in (("Classes", classes), ("Graphs", rows), ("Backends", usable)):
        click.echo(f"\n{printable(title)}\n{textwrap.indent(table(cells, left=3), '  ')}")


def _try(bundle: Bundle, backend: str) -> dict[str, bool | str]:
    try:
        places = {open_graph(bundle, member, backend, 1).backend for member in bundle.members}
    except BackendError as error:
        return {"usable": False, "reason": str(error)}
    if backend == "gpu" and "gpu" not in places:
        return {"usable": False, "reason": "the bundle has no CNN member"}
    return {"usable": True, "reason": f"the members load, on {' and '.join(sorted(places))}"}
