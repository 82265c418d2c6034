"""A bundle: `manifest.json` and the graphs it names. Nothing else passes from export to a device."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .errors import BundleError, SkinedgeError
from .vote import RULES, Voters

FORMAT = 2
MANIFEST = "manifest.json"
KIND = "skinedge bundle"


def shipped(name: str) -> Path:
    """Something from `models/`, which a wheel has inside the package and a checkout at its root."""
    package = Path(__file__).parent
    return (package / "models" if (package / "models").is_dir() else package.parents[1] / "models") / name


def subset_key(members: Iterable[str]) -> str:
    return ",".join(sorted(members))


@dataclass(frozen=True)
class File:
    path: Path
    sha256: str

    def read(self) -> bytes:
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise BundleError(f"cannot read {self.path}: {error.strerror}") from error
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise BundleError(f"{self.path} is altered or cut off: its SHA-256 is not the manifest's")
        return content


@dataclass(frozen=True)
class Graph:
    """From a (1, input_size, input_size, 3) uint8 picture to `outputs` scores. `files` is by format."""

    name: str
    kind: str
    input_size: int
    outputs: int
    weight: float
    files: dict[str, File]
    segmented: bool
    """Whether it takes the segmenter's cut-out, in place of the picture."""


class Bundle:
    """The manifest, checked. A graph's content is checked when it is read."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = shipped("bundle") if folder is None else Path(folder)
        path = self.folder / MANIFEST
        try:
            self.manifest: dict[str, Any] = json.loads(path.read_bytes())
            self._parse(self.manifest)
        except OSError as error:
            cause = f"{MANIFEST}: {error.strerror}"
            if os.path.exists(self.folder / "run.json"):
                cause = "it looks like a run, which skinedge export turns into one"
            raise BundleError(f"{self.folder} is not a bundle: {cause}") from error
        except KeyError as error:
            raise BundleError(f"{path} is damaged: it has no {error}") from error
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            raise BundleError(f"{path} is damaged: {error}") from error

    def _parse(self, manifest: dict[str, Any]) -> None:
        _expect(manifest["kind"] == KIND, f"its kind to be {KIND!r}")
        if manifest["format"] > FORMAT:
            raise BundleError(
                f"{self.folder} has format {manifest['format']}, and this skinedge reads up to {FORMAT}: "
                "upgrade skinedge"
            )
        self.classes = _strings(manifest["classes"], "classes")
        self.malignant = _strings(manifest["malignant"], "malignant")
        self.names = {label: str(manifest["names"][label]) for label in self.classes}
        self.precision = str(manifest["precision"])
        self.sources = [str(name) for name in manifest["training"]["data"]]
        self.licence = str(manifest["training"]["licence"])
        quality = manifest["quality"]
        self.balanced_accuracy = None if quality is None else float(quality["balanced_accuracy"])
        self.vote: str = manifest["vote"]
        self.thresholds = {key: float(value) for key, value in manifest["thresholds"].items()}
        self.members = [self._graph(entry, len(self.classes)) for entry in manifest["members"]]
        self.refusals = _strings(manifest["gate"]["refusals"], "refusals")
        self.gate = self._graph(manifest["gate"] | {"weight": 1}, 1 + len(self.refusals))
        self.input_size = self.gate.input_size
        entry = manifest.get("segmenter")
        self.segmenter = self._graph(entry | {"weight": 1}, self.input_size**2) if entry else None
        self.graphs = [*self.members, self.gate, *filter(None, [self.segmenter])]
        self.records = {name: self._file(entry) for name, entry in manifest["records"].items()}
        names = _strings([member.name for member in self.members], "members")
        _expect(len(self.classes) >= 2 and bool(names), "two classes and a member at least")
        _expect(set(self.malignant) <= set(self.classes), "the malignant classes to be among the classes")
        _expect(self.vote in RULES, f"a vote among {RULES}")
        _expect(subset_key(names) in self.thresholds, "a threshold for all members together")
        _expect(all(0 <= value <= 1 for value in self.thresholds.values()), "thresholds from 0 to 1")
        _expect(len({graph.input_size for graph in self.graphs}) == 1, "one input size")
        _expect(bool(self.segmenter) or not any(m.segmented for m in self.members), "a segmenter")
        ties = manifest.get("ties")
        self._ties = {name: [float(share) for share in ties[name]] for name in names} if ties else {}
        for row in self._ties.values():
            _expect(len(row) == len(self.classes) and all(0 <= x < 1 for x in row), "ties from 0 to below 1")

    @property
    def files(self) -> list[File]:
        return [*self.records.values(), *(file for graph in self.graphs for file in graph.files.values())]

    def voters(self, members: Sequence[Graph] | None = None) -> Voters:
        """What the vote needs to know of `members`, or of all."""
        names = [member.name for member in members or self.members]
        if subset_key(names) not in self.thresholds:
            raise SkinedgeError(f"the bundle has no referral threshold for the members {sorted(names)}")
        return Voters(
            np.array([member.weight for member in members or self.members]),
            np.isin(self.classes, self.malignant),
            self.thresholds[subset_key(names)],
            np.array([self._ties[name] for name in names], np.float32) if self._ties else None,
        )

    def _graph(self, entry: dict[str, Any], outputs: int) -> Graph:
        files = {form: self._file(file) for form, file in entry["files"].items()}
        size, weight, segmented = int(entry["input_size"]), float(entry["weight"]), entry.get("segmented")
        graph = Graph(entry["name"], entry["kind"], size, outputs, weight, files, bool(segmented))
        _expect(0 < graph.weight <= 1 and 0 < graph.input_size <= 2048, f"a weight and size for {graph.name}")
        return graph

    def _file(self, entry: dict[str, Any]) -> File:
        name = entry["file"]
        if name != Path(name).name or name in ("", "..") or "\\" in name:
            raise BundleError(
                f"{self.folder / MANIFEST} names {name!r}, which is outside the bundle's folder"
            )
        file = File(self.folder / name, entry["sha256"])
        if not file.path.is_file():
            raise BundleError(f"{file.path} is missing from the bundle")
        if file.path.stat().st_size != entry["bytes"]:
            raise BundleError(f"{file.path} is altered or cut off: expected {entry['bytes']} bytes")
        return file


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"expected {what}")


def _strings(values: list[str], what: str) -> list[str]:
    distinct = isinstance(values, list) and len(set(values)) == len(values)
    _expect(distinct and all(isinstance(value, str) for value in values), f"{what} to be distinct names")
    return values
