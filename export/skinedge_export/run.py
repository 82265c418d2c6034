"""A run: the folder that training fills and an export reads. It holds data only, never code.

run.json            the recipe, the classes, what the data was and, once all is trained, the calibration
members/NAME.safetensors      a trained member, the gate or the segmenter; or the teacher's soft labels
checkpoints/NAME.safetensors  a network whose training is under way
split.csv           each picture's label, part and file
seen.txt            hashes of the pictures and lesions that were trained or validated on
"""

import csv
import io
import os
from pathlib import Path
from typing import Any

import msgspec

from skinedge.bundle import MANIFEST, shipped
from skinedge.errors import SkinedgeError
from skinedge.manifest import EarlyExit, ModalityName
from skinedge.report import as_cell

from .data.dataset import Sample
from .recipe import Recipe, Teacher, Trained
from .storage import Record, write

FORMAT = 3
KIND = "skinedge run"
SENSITIVITY = 0.95


class Data(msgspec.Struct):
    fingerprint: str
    """Of the pictures, their labels and the split."""
    sources: list[str]
    pictures: dict[str, dict[str, int]]
    """By part and class."""
    licence: str


class MemberCalibration(msgspec.Struct):
    """A member's probabilities are softmax(scale * logits + bias)."""

    scale: float
    bias: list[float]
    weight: float


class Calibration(msgspec.Struct):
    """What is fitted for one modality once all members are trained."""

    modality: ModalityName | None
    members: dict[str, MemberCalibration]
    thresholds: dict[str, float]
    """By the `subset_key` of the members that vote."""
    early_exit: EarlyExit | None = None


class Description(msgspec.Struct):
    kind: str
    format: int
    recipe: Recipe
    classes: list[str]
    malignant: list[str]
    data: Data
    negatives: str
    """The fingerprint of the gate's negatives."""
    sensitivity: float = SENSITIVITY
    """What the thresholds are fitted to."""
    calibrations: list[Calibration] = []
    """In the order of the gate's modalities. Empty until the run is finished."""
    ranking: list[str] = []
    """The members by their balanced accuracy, best first."""
    start: "Description | None" = None
    """The run whose networks this one went on from."""


class _Header(msgspec.Struct):
    kind: str
    format: int


def _migrated(values: dict[str, Any]) -> dict[str, Any]:
    """Format 2 has one calibration, as "tuning", for pictures of an unknown modality."""
    if values["format"] > 2:
        return values
    tuning, start = values.get("tuning") or {}, values.get("start")
    return values | {
        "format": FORMAT,
        "calibrations": [{"modality": None} | tuning] if tuning else [],
        "ranking": tuning.get("ranking", []),
        "start": start and _migrated(start),
    }


class Run:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.path = self.folder / "run.json"
        self.seen = self.folder / "seen.txt"

    @classmethod
    def named(cls, name: str | os.PathLike[str]) -> "Run":
        """A folder, or the word "shipped"."""
        return cls(shipped("run") if name == "shipped" else name)

    def earlier(self) -> Description | None:
        """What a command finds in its --out: a run or nothing. Any other content is refused."""
        # A first run that was killed may have left half a run.json.
        if not self.folder.exists() or all(name.startswith(".run.json.") for name in os.listdir(self.folder)):
            return None
        if not self.path.exists():
            raise SkinedgeError(
                f"{self.folder} is not empty, and is not a skinedge run: choose another --out"
            )
        return self.read()

    def finished(self) -> Description:
        description = self.read()
        if not description.calibrations:
            raise SkinedgeError(
                f"{self.folder} is not finished: repeat its skinedge train command, without --member"
            )
        return description

    def scratch(self) -> Path:
        """Where temporary files go: on the run's disk, since the system's folder for them may be memory."""
        return next(path for path in (self.folder.resolve(), *self.folder.resolve().parents) if path.exists())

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
            return msgspec.convert(_migrated(msgspec.json.decode(content)), Description)
        except OSError as error:
            cause = f"run.json: {error.strerror}"
            if (self.folder / MANIFEST).exists():
                cause = "it looks like a bundle, so give the folder that train wrote"
            raise SkinedgeError(f"{self.folder} is not a skinedge run: {cause}") from error
        except (msgspec.DecodeError, KeyError, TypeError, AttributeError) as error:
            raise SkinedgeError(f"{self.path} is damaged, or is not skinedge's: {error}") from error

    def save(self, description: Description) -> None:
        write(self.path, msgspec.json.format(msgspec.json.encode(description)) + b"\n")

    def member(self, settings: Trained | Teacher) -> Path:
        return self.folder / "members" / f"{settings.name}.safetensors"

    def checkpoint(self, settings: Trained | Teacher) -> Path:
        return self.folder / "checkpoints" / f"{settings.name}.safetensors"

    def files(self, settings: Trained | Teacher) -> list[Path]:
        """What there is of a member so far."""
        return [path for path in (self.member(settings), self.checkpoint(settings)) if path.exists()]

    def record(self, settings: Trained) -> Record:
        return Record.load(self.member(settings))

    def save_split(self, parts: dict[str, list[Sample]]) -> None:
        text = io.StringIO()
        table = csv.writer(text)
        table.writerow(["image_id", "label", "split", "group", "path", "lesion", "source", "modality"])
        for part, samples in parts.items():
            for sample in samples:
                cells = (sample.id, sample.label, part, sample.group, str(sample.path.resolve()))
                more = (sample.lesion, sample.source, sample.modality or "")
                table.writerow(map(as_cell, (*cells, *more)))
        write(self.folder / "split.csv", text.getvalue())

    def samples(self, part: str) -> list[Sample]:
        """One part's pictures that are still there. The shipped run has none."""
        path = self.folder / "split.csv"
        if not path.exists():
            return []
        labels = {as_cell(label): label for label in self.read().classes}
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row.get("split") == part and row.get("path")]
        return [
            Sample(
                row["image_id"],
                Path(row["path"]),
                labels.get(row["label"], row["label"]),
                fields={},
                digest="",
                source=row.get("source", ""),
                group=row["group"],
                lesion=row.get("lesion", row["group"]),
                modality=row.get("modality") or None,
            )
            for row in rows
            if Path(row["path"]).is_file()
        ]
