"""What reading a data set takes and gives: its options, a record for each picture, and what was left out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .columns import heading


@dataclass(frozen=True)
class DataOptions:
    """How to read the folders. `dataset`, `train`, `calibrate` and `evaluate` have these options."""

    labels: Path | None = None
    split: Path | None = None
    label_column: str | None = None
    id_column: str | None = None
    malignant: Sequence[str] | None = None


@dataclass
class Sample:
    """One picture."""

    id: str
    path: Path
    label: str
    fields: dict[str, str]
    """What the tables say of it, under the names in `columns.FIELDS`, such as `patient` and `age`."""
    digest: str
    """SHA-256 of the file."""
    mask: Path | None = None
    source: str = ""
    """The name of the given folder that it came from."""
    group: str = ""
    """Shared by pictures that must stay together: those of one patient or lesion, and copies."""
    lesion: str = ""
    """Shared by the pictures of one lesion. A picture with no lesion id is a lesion by itself."""
    malignant: bool | None = None
    """None where nobody has said, which only `for_evaluation` lets pass."""
    modality: str | None = None
    """`dermoscopic`, `clinical`, or None where no table says."""
    columns: dict[str, str] = field(default_factory=dict)
    """Every cell that the tables have for it, as typed, by its `columns.heading`."""
    dataset: str = ""
    """The folder or table within which its patient and lesion ids have a meaning."""
    hash: bytes | None = None
    """Its perceptual hash. A picture with no detail has none."""
    colour: tuple[int, ...] = ()
    """Its mean red, green and blue."""
    copies: list["Sample"] = field(default_factory=list)
    """The same picture under other names or in other folders. These are not used."""

    def value(self, column: str) -> str:
        """A table's cell, by its heading in any spelling, or the `source` or `modality`. Empty if unknown."""
        name = heading(column)
        own = {"source": self.source, "modality": self.modality or ""}
        if name == "modality" and self.modality:
            return self.modality
        return self.fields.get(name.replace(" ", "_")) or self.columns.get(name) or own.get(name, "")


class Findings:
    """What was left out or is worth knowing, by kind, with the names of those concerned."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)
        self.read: list[str] = []
        """The tables and columns that were used."""

    def add(self, kind: str, name: object) -> None:
        self._names[kind].append(str(name))

    def lines(self, most: int | None = 5) -> Iterator[str]:
        for kind, names in self._names.items():
            more = f" and {len(names) - most:,} more" if most and len(names) > most else ""
            yield f"{kind} ({len(names):,}): {', '.join(names[:most])}{more}"
