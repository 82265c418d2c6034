"""What labelling tools export, as records like a table's: Edge Impulse, Label Studio, COCO and others."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from skinedge.errors import SkinedgeError

from .columns import LABEL, heading
from .sheets import Sheet, cell, read_text

SUFFIXES = (".json", ".jsonl", ".ndjson", ".labels", ".xml")
YOLO_CLASSES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")

_Record = dict[str, Any]


def read_annotations(paths: Sequence[Path], yolo_classes: Path | None = None) -> Sheet:
    """Of one export, or of several files that each speak of the picture whose name they have."""
    names = _yolo_names(yolo_classes) if yolo_classes else []
    found: list[_Record] = []
    for path in paths:
        try:
            records = list(_yolo(path, names) if path.suffix.lower() == ".txt" else _read(path))
        except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise SkinedgeError(f"cannot read the labels in {path}: {error}") from error
        found += [{"image": path.stem} | record for record in records] if len(paths) > 1 else records
    return expanded(found)


def expanded(records: Sequence[_Record]) -> Sheet:
    """With text in every cell. A record with several labels becomes one for each, and they must agree."""
    sheet = Sheet({}, [])
    for record in records:
        flat, labels = {}, []
        for title, value in record.items():
            sheet.titles.setdefault(name := heading(title), title)
            if isinstance(value, list | dict):
                values = list(map(cell, _names(value)))
                labels += [{name: value} for value in values[1:]] if name in LABEL else []
                flat[name] = "".join(values[:1]) if name in LABEL else " ".join(values)
            else:
                flat[name] = "" if value is None else sheet.cell(str(value))
        sheet.records += [flat | label for label in ({}, *labels)]
    return sheet


def unpacked(sheet: Sheet) -> Sheet:
    """A CSV export of Label Studio or of the VGG Image Annotator has JSON in its cells."""
    packed = [name for name in (*LABEL, "file attributes", "region attributes") if name in sheet.titles]
    if not any(record.get(name, "").startswith(("{", "[")) for name in packed for record in sheet.records):
        return sheet
    records: list[_Record] = [dict(record) for record in sheet.records]
    for record in records:
        for name in packed:
            try:
                value = json.loads(record.get(name, ""))
            except ValueError:
                continue
            record |= value if name not in LABEL and isinstance(value, dict) else {name: value}
    new = expanded(records)
    return Sheet(new.titles | sheet.titles, new.records, sheet.typed)


def _names(value: Any) -> Iterator[str]:
    """The labels in a part of a document: its texts, under keys such as label, choices and polygonlabels."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key.lower().endswith(("label", "labels", "choices")):
                yield from _names(inner)
    elif isinstance(value, list):
        yield from (name for inner in value for name in _names(inner))
    elif value is not None:
        yield str(value)


def _read(path: Path) -> Iterator[_Record]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".xml":
        return _xml(ElementTree.fromstring(text))
    lines = (line for line in text.split("\n") if line.strip())
    return _json(list(map(json.loads, lines)) if suffix in (".jsonl", ".ndjson") else json.loads(text))


def _json(document: Any) -> Iterator[_Record]:
    match document:
        case list():
            yield from (record for item in document if isinstance(item, dict) for record in _json(item))
        case {"files": [{"path": _}, *_] as files}:  # Edge Impulse
            for file in files:
                labels = [file.get("label"), file.get("boundingBoxes")]
                own = {"image": file["path"], "category": file.get("category"), "label": labels}
                yield (file.get("metadata") or {}) | own
        case {"boundingBoxes": dict(boxes)}:
            yield from ({"image": name, "label": labels} for name, labels in boxes.items())
        case {"images": list(images), "annotations": list(notes), "categories": list(categories)}:  # COCO
            files = {image["id"]: image["file_name"] for image in images}
            classes = {category["id"]: category["name"] for category in categories}
            yield from ({"image": files[n["image_id"]], "label": classes[n["category_id"]]} for n in notes)
        case {"data": dict(data), "annotations": list(notes)}:  # Label Studio
            answers: dict[str, list[Any]] = {}
            for result in (r for note in notes if not note.get("was_cancelled") for r in note["result"]):
                answers.setdefault(result.get("from_name", "label"), []).append(result.get("value"))
            answers = {name: values for name, values in answers.items() if any(_names(values))}
            yield data | (dict.fromkeys(["label"], *answers.values()) if len(answers) == 1 else {}) | answers
        case {"imagePath": name, "shapes": list(shapes)}:  # LabelMe
            flags = [flag for flag, ticked in (document.get("flags") or {}).items() if ticked]
            yield {"image": name, "label": flags or shapes}
        case {"image": name, "annotations": list(notes)}:  # Create ML
            yield {"image": name, "label": notes}
        case {"classes": list(classes), "labels": dict(labels)}:  # FiftyOne
            yield from (
                {"image": k, "label": classes[v] if isinstance(v, int) else v} for k, v in labels.items()
            )
        case dict():
            yield document


def _xml(root: ElementTree.Element) -> Iterator[_Record]:
    if root.tag == "annotations":  # CVAT
        for image in root.iter("image"):
            shapes = image.findall("tag") or list(image)
            labels = [shape.get("label") for shape in shapes]
            yield {"image": image.get("name"), "set": image.get("subset"), "label": labels}
    elif root.tag == "annotation":  # Pascal VOC
        yield {"image": root.findtext("filename"), "label": [n.text for n in root.findall("object/name")]}


def _yolo(path: Path, names: list[str]) -> Iterator[_Record]:
    rows = [line.split() for line in read_text(path).splitlines()]
    yield {"image": path.stem, "label": [names[int(row[0])] for row in rows if row]}


def _yolo_names(path: Path) -> list[str]:
    if path.suffix != ".yaml":
        return read_text(path).splitlines()
    import yaml

    try:
        names = yaml.safe_load(read_text(path))["names"]
        return [str(names[number]) for number in range(len(names))]
    except (yaml.YAMLError, LookupError, TypeError) as error:
        raise SkinedgeError(f"cannot read the names of the classes in {path}: {error}") from error
