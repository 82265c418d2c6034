import json
import textwrap

import click
import msgspec

from .. import device
from ..backends.choose import open_graph
from ..bundle import Bundle
from ..errors import BackendError
from ..manifest import Quality
from ..text import table
from .options import bundle_option, format_option

_FIGURES = {
    "balanced_accuracy": "balanced accuracy",
    "melanoma_recall": "melanoma recall",
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}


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
    manifest = loaded.manifest
    checked = "checksums right" + ", though this format has none for the manifest" * (not manifest.checksum)
    facts = [
        ["Bundle", f"{loaded.folder} (format {manifest.format}, {loaded.precision}, {checked})"],
        ["Model", loaded.model],
        ["Trained on", ", ".join(manifest.training.data)],
        ["Licence", loaded.licence],
        ["Input", f"{loaded.input_size}x{loaded.input_size} pixels"],
        ["Vote", loaded.vote],
        ["Device", device.name()],
    ]
    classes = [[c, loaded.names[c], "malignant" * (c in loaded.malignant)] for c in loaded.classes]
    usable = [
        [name, "usable" if b["usable"] else "not usable", str(b["reason"])] for name, b in backends.items()
    ]
    sections = {
        "Modalities": table(_modalities(loaded), left=3),
        "Quality on the test set": manifest.quality and table(_quality(manifest.quality)),
        "Classes": table(classes, left=3),
        "Graphs": table(_graphs(loaded), left=4),
        "Backends": table(usable, left=3),
    }
    click.echo(table(facts, left=2))
    for title, text in sections.items():
        if text:
            click.echo(f"\n{title}\n{textwrap.indent(text, '  ')}")


def _modalities(bundle: Bundle) -> list[list[str]]:
    rows = []
    for index, modality in enumerate(bundle.modalities):
        threshold = bundle.voters(modality=index).threshold
        referred = f"refers from a malignancy of {threshold:.3f}" if threshold else "refers every picture"
        early_exit = "early exit fitted" if modality.early_exit else "no early exit"
        rows.append([modality.name or "as trained", referred, early_exit])
    return rows


def _quality(quality: Quality) -> list[list[str]]:
    """Without the columns that were not measured."""
    rows = {"all": quality, **quality.sources}
    keys = [key for key in _FIGURES if any(getattr(figures, key) is not None for figures in rows.values())]
    cells = [["", "pictures", *map(_FIGURES.__getitem__, keys)]]
    for title, figures in rows.items():
        values = ("" if (value := getattr(figures, key)) is None else f"{value:.3f}" for key in keys)
        cells.append([title, f"{figures.test_pictures:,}", *values])
    return cells


def _graphs(bundle: Bundle) -> list[list[str]]:
    rows = []
    for graph in bundle.graphs:
        weights = " / ".join(
            f"{m.weights[graph.name]:.2f}" for m in bundle.modalities if graph.name in m.weights
        )
        sizes = (f"{form} {file.path.stat().st_size / 1e6:.2f} MB" for form, file in graph.files.items())
        crop = f"sees the central {graph.crop} pixels" if graph.crop else ""
        rows.append([graph.name, weights and f"weight {weights}", ", ".join(sizes), crop])
    return rows


def _try(bundle: Bundle, backend: str) -> dict[str, bool | str]:
    try:
        places = {open_graph(bundle, member, backend, 1).backend for member in bundle.members}
    except BackendError as error:
        return {"usable": False, "reason": str(error)}
    if backend == "gpu" and "gpu" not in places:
        return {"usable": False, "reason": "the bundle has no CNN member"}
    return {"usable": True, "reason": f"the members load, on {' and '.join(sorted(places))}"}
