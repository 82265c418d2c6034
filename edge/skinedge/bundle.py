"""A bundle: `manifest.json` and the graphs it names. Nothing else passes from export to a device."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .errors import BundleError, SkinedgeError
from .manifest import FileEntry, FormatError, GraphEntry, decode, subset_key
from .vote import Voters

MANIFEST = "manifest.json"


def shipped(name: str) -> Path:
    """Something from `models/`, which a wheel has inside the package and a checkout at its root."""
    package = Path(__file__).parent
    return (package / "models" if (package / "models").is_dir() else package.parents[1] / "models") / name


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
    """A manifest's `GraphEntry` with its files' paths, and the number of scores that it must give."""

    name: str
    kind: str
    input_size: int
    outputs: int
    files: dict[str, File]
    segmented: bool
    crop: int


class Bundle:
    """The manifest, checked. A graph's content is checked when it is read."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = shipped("bundle") if folder is None else Path(folder)
        path = self.folder / MANIFEST
        try:
            self.manifest = manifest = decode(path.read_bytes())
        except OSError as error:
            cause = f"{MANIFEST}: {error.strerror}"
            if os.path.exists(self.folder / "run.json"):
                cause = "it looks like a run, which skinedge export turns into one"
            raise BundleError(f"{self.folder} is not a bundle: {cause}") from error
        except FormatError as error:
            raise BundleError(f"{self.folder} {error}") from error
        except (ValueError, RecursionError) as error:
            raise BundleError(f"{path} is damaged: {error}") from error
        self.model, self.precision, self.vote = manifest.model, manifest.precision, manifest.vote
        self.classes, self.names, self.malignant = manifest.classes, manifest.names, manifest.malignant
        self.modalities, self.licence = manifest.modalities, manifest.training.licence
        self.refusals, self.reason_codes = manifest.gate.refusals, manifest.gate.reason_codes
        self.input_size = manifest.gate.input_size
        self.members = [self._graph(entry, len(self.classes)) for entry in manifest.members]
        self.gate = self._graph(manifest.gate, 1 + len(self.refusals))
        self.segmenter = self._graph(manifest.segmenter, self.input_size**2) if manifest.segmenter else None
        self.graphs = [*self.members, self.gate, *filter(None, [self.segmenter])]
        self.records = {name: self._file(entry) for name, entry in manifest.records.items()}

    @property
    def files(self) -> list[File]:
        return [*self.records.values(), *(file for graph in self.graphs for file in graph.files.values())]

    def modality_index(self, name: str | None) -> int:
        """The place in `modalities` of the one that judged a result whose modality is `name`."""
        return next((index for index, modality in enumerate(self.modalities) if modality.name == name), 0)

    def voters(
        self, members: Sequence[Graph] | None = None, modality: int = 0, threshold: float | None = None
    ) -> Voters:
        """What the vote needs to know of `members`, or of all, for the modality at that index.

        `threshold` takes the place of the one that was fitted for them.
        """
        names = [member.name for member in members or self.members]
        fitted, ties = self.modalities[modality], self.manifest.ties
        if threshold is None and (threshold := fitted.thresholds.get(subset_key(names))) is None:
            raise SkinedgeError(f"the bundle has no referral threshold for the members {sorted(names)}")
        scales = np.array([[fitted.scales[name]] for name in names], np.float32)
        biases = np.array([fitted.biases[name] for name in names], np.float32)
        return Voters(
            np.array([fitted.weights[name] for name in names]),
            np.isin(self.classes, self.malignant),
            float(threshold),
            np.array([ties[name] for name in names], np.float32) if ties else None,
            (scales, biases) if (scales != 1).any() or biases.any() else None,
        )

    def _graph(self, entry: GraphEntry, outputs: int) -> Graph:
        files = {form: self._file(file) for form, file in entry.files.items()}
        return Graph(entry.name, entry.kind, entry.input_size, outputs, files, entry.segmented, entry.crop)

    def _file(self, entry: FileEntry) -> File:
        file = File(self.folder / entry.file, entry.sha256)
        if not os.path.isfile(file.path):
            raise BundleError(f"{file.path} is missing from the bundle")
        if file.path.stat().st_size != entry.bytes:
            raise BundleError(f"{file.path} is altered or cut off: expected {entry.bytes} bytes")
        return file
