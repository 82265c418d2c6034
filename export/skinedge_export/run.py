"""A run: the folder that training fills and an export reads. It holds data only, never code.

run.json            the recipe, the classes, what the data was and, once all is trained, the tuning
members/NAME.safetensors      a trained member, the gate or the segmenter
checkpoints/NAME.safetensors  a network whose training is under way
split.csv           each picture's label, part and file
seen.txt            hashes of the pictures and lesions that were trained or tuned on
"""

import csv
import io
from pathlib import Path

import msgspec

from skinedge.bundle import MANIFEST
from skinedge.errors import SkinedgeError
from skinedge.report import as_cell

from .data.dataset import Sample
from .recipe import Recipe, Trained
from .storage import Record, write
from .training.calibration import Tuning

FORMAT = 2
KIND = "skinedge run"


class Data(msgspec.Struct):
    fingerprint: str
    """Of the pictures, their labels and the split."""
    sources: list[str]
    pictures: dict[str, dict[str, int]]
    """By part and class."""
    licence: str


class Description(msgspec.Struct):
    kind: str
    format: int
    recipe: Recipe
    classes: list[str]
    malignant: list[str]
    data: Data
    negatives: str
    """The fingerprint of the gate's negatives."""
    tuning: Tuning | None = None
    start: "Description | None" = None
    """The run whose networks this one went on from."""


class _Header(msgspec.Struct):
    kind: str
    format: int


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "run.json"
        self.seen = folder / "seen.txt"

    def read(self) -> Description:
        try:
            content = self.path.read_bytes()
            header = msgspec.json.decode(content, type=_Header)
            if header.kind != KIND:
                raise SkinedgeError(f"{self.folder} is not a skinedge run")
            if header.format > FORMAT:
                raise SkinedgeError(
                    f"{self.folder} has format {header.format}, and this skinedge reads up to {FORMAT}: "
                    "upgrade skinedge"
                )
            return msgspec.json.decode(content, type=Description)
        except OSError as error:
            cause = f"run.json: {error.strerror}"
            if (self.folder / MANIFEST).exists():
                cause = "it looks like a bundle, so give the folder that train wrote"
            raise SkinedgeError(f"{self.folder} is not a skinedge run: {cause}") from error
        except msgspec.DecodeError as error:
            raise SkinedgeError(f"{self.path} is damaged, or is not skinedge's: {error}") from error

    def save(self, description: Description) -> None:
        write(self.path, msgspec.json.format(msgspec.json.encode(description)) + b"\n")

    def member(self, settings: Trained) -> Path:
        return self.folder / "members" / f"{settings.name}.safetensors"

    def checkpoint(self, settings: Trained) -> Path:
        return self.folder / "checkpoints" / f"{settings.name}.safetensors"

    def files(self, settings: Trained) -> list[Path]:
        """What there is of a member so far."""
        return [path for path in (self.member(settings), self.checkpoint(settings)) if path.exists()]

    def record(self, settings: Trained) -> Record:
        return Record.load(self.member(settings))

    def save_split(self, parts: dict[str, list[Sample]]) -> None:
        text = io.StringIO()
        table = csv.writer(text)
        table.writerow(["image_id", "label", "split", "group", "path"])
        for part, samples in parts.items():
            for sample in samples:
                cells = (sample.id, sample.label, part, sample.group, str(sample.path.resolve()))
                table.writerow(map(as_cell, cells))
        write(self.folder / "split.csv", text.getvalue())

    def pictures(self, part: str) -> dict[Path, str]:
        """One part's files that are still there, with labels as CSV cells. The shipped run has none."""
        path = self.folder / "split.csv"
        if not path.exists():
            return {}
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row.get("split") == part and row.get("path")]
        return {Path(row["path"]): row["label"] for row in rows if Path(row["path"]).is_file()}
