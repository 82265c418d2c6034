"""Joining the pictures with what the tables and the folders say of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skinedge.errors import SkinedgeError

from . import annotations, identity
from .columns import PARTS, heading, modality_of
from .diagnoses import COARSE, agreed, code_of, is_malignant
from .layouts import Listing, classes_of, list_folder, part_of
from .lookup import Lookup
from .samples import DataOptions, Findings, Sample
from .sheets import Sheet, read_sheets
from .tables import INDETERMINATE, Row, Table, interpret, is_prediction
from .text import folded


@dataclass
class _Said:
    """What is said of one picture."""

    sample: Sample
    folders: tuple[str, ...]
    labels: set[str] = field(default_factory=set)
    overriding: set[str] = field(default_factory=set)
    parts: set[str] = field(default_factory=set)
    """Those that the names of its tables give."""
    ambiguous: bool = False


def read_table(
    paths: Sequence[Path], lookup: Lookup, named: Collection[str], yolo: Path | None = None
) -> list[Sheet]:
    """The sheets of a table in any format."""
    if paths[0].suffix.lower() in annotations.SUFFIXES or (yolo and lookup(paths[0].stem)):
        return [annotations.read_annotations(paths, yolo)]
    return list(map(annotations.unpacked, read_sheets(paths[0], lookup, named)))


def labelled_samples(
    folders: Sequence[Path], options: DataOptions, classes: Collection[str], findings: Findings
) -> list[Sample]:
    """The pictures that have one label. `classes` are names that are classes wherever a folder has them."""
    listings = [list_folder(folder, findings) for folder in folders]
    reader = _Reader(listings, options, findings)
    reader.read_tables()
    samples = []
    for listing in listings:
        own = [reader.said[listing.root][path] for path in listing.pictures]
        by_folder = classes_of({said.folders[1:] for said in own}, classes)
        names = {label for said in own for label in said.labels}
        chosen = options.labels or listing.root in reader.chosen
        if (
            len(names) == 1
            and is_malignant(*names) is None
            and len(set(by_folder.values())) > 1
            and not chosen
        ):
            for said in own:  # Outlines that are all called "lesion" say nothing of the class.
                said.labels.clear()
        tabled = any(said.labels for said in own)
        if chosen:
            by_folder = dict.fromkeys(by_folder, ())
        elif not tabled and any(by_folder.values()):
            findings.read.append(f"{listing.root}: classes from the folders' names")
        samples += [s for said in own if (s := _decided(said, by_folder[said.folders[1:]], tabled, findings))]
    return samples


def unlabelled_samples(folder: Path, label: str, findings: Findings) -> list[Sample]:
    """Every picture as one class, with what the folder's tables say of patients and parts."""
    reader = _Reader([list_folder(folder, findings)], DataOptions(), Findings())
    reader.read_tables()
    for said in reader.said[folder].values():
        said.labels, said.overriding = {label}, set()
    return [s for said in reader.said[folder].values() if (s := _decided(said, (), True, Findings()))]


def _decided(said: _Said, folders: tuple[str, ...], tabled: bool, findings: Findings) -> Sample | None:
    sample, labels = said.sample, said.labels
    if said.overriding:
        labels = said.overriding | (labels & set(COARSE) if "akiec" not in said.overriding else set())
    # Beside a table, only a well-known name makes a folder a class.
    if tabled and not all(is_malignant(name) is not None for name in (*folders[:1], *labels)):
        folders = ()
    everything = labels | set(folders)
    if said.ambiguous and not labels:
        findings.add(
            "Left out, as a table's name fits several pictures: give it with the folder", sample.path
        )
    elif not everything:
        findings.add("Left out, with no label", sample.path)
    elif INDETERMINATE in labels:
        findings.add("Left out, as its table calls it indeterminate", sample.path)
    elif (label := agreed(everything)) is None:
        findings.add("Left out, with conflicting labels", f"{sample.path} ({'/'.join(sorted(everything))})")
    else:
        sample.label = label if labels else folders[0]
        coarse = set(map(code_of, everything)) & set(COARSE)
        sample.malignant = "malignant" in coarse if coarse else None
        kind, implied = sample.fields.get("modality"), sample.fields.pop("implied_modality", None)
        sample.modality = modality_of(kind) if kind else implied
        if kind and not sample.modality:
            findings.add(f"Of unknown modality, as {kind} is neither dermoscopic nor clinical", sample.path)
        if part := part_of(said.folders[1:]) or (said.parts.pop() if len(said.parts) == 1 else None):
            sample.fields.setdefault("split", part)
        return sample
    return None


class _Reader:
    """Applies every table to the pictures that it speaks of."""

    def __init__(self, listings: list[Listing], options: DataOptions, findings: Findings) -> None:
        self._listings, self._options, self._findings = listings, options, findings
        self._id, self._label = (name and heading(name) for name in (options.id_column, options.label_column))
        self._titles: dict[str, str] = {}
        self._missing: set[str] = set()
        self.chosen: set[Path] = set()
        """The folders with a table that has the user's column of labels."""
        self.said: dict[Path, dict[Path, _Said]] = {}
        sources: list[str] = []
        for listing in listings:
            root = listing.root.resolve()
            sources.append(root.name)
            source = root.name if sources.count(root.name) == 1 else f"{root.name} {sources.count(root.name)}"
            places = {path.parent for path in listing.pictures}
            folders = {place: (root.name, *place.relative_to(listing.root).parts) for place in places}
            self.said[listing.root] = {
                path: _Said(
                    Sample(name, path, "", {}, "", listing.masks.get(path), source, dataset=str(root)),
                    folders[path.parent],
                )
                for path, name in listing.pictures.items()
            }

    def read_tables(self) -> None:
        labels = self._options.labels
        for listing in self._listings:
            self._read_own(listing)
        everything = {path: said for own in self.said.values() for path, said in own.items()}
        if labels:
            lookup = _lookup(everything)
            sheets = self._sheets([labels], lookup)
            tables = [interpret(sheet, labels, lookup, self._id, self._label) for sheet in sheets]
            self._check_columns()
            if not any(row.labels for table in tables for row in table.rows):
                raise SkinedgeError(
                    f"{labels} has no labels: expected a column of picture names such as image_id, and one "
                    "of classes such as label or dx. Name others with --id-column and --label-column"
                )
            for table in sorted(tables, key=lambda table: table.by_lesion):
                self._apply(table, everything, lookup, self._beside(labels), str(labels.resolve()))
        self._check_columns()
        for name in sorted(self._missing - {said.sample.id for said in everything.values()}):
            self._findings.add("Left out, in a table but with no picture", name)

    def _beside(self, table: Path) -> list[tuple[str, ...]]:
        """The folders that a table lies in, innermost first."""
        for listing in self._listings:
            root, place = listing.root.resolve(), table.parent.resolve()
            if place.is_relative_to(root):
                folders = (root.name, *place.relative_to(root).parts)
                return [*(folders[:depth] for depth in range(len(folders), 1, -1)), ()]
        return [()]

    def _check_columns(self) -> None:
        given = {"--id-column": self._options.id_column, "--label-column": self._options.label_column}
        for option, name in given.items():
            if name and heading(name) not in self._titles:
                there = ", ".join(filter(None, self._titles.values())) or "none"
                raise SkinedgeError(f"{option}: no table has a column {name}. The columns are: {there}")

    def _sheets(self, paths: list[Path], lookup: Lookup, yolo: Path | None = None) -> list[Sheet]:
        sheets = read_table(paths, lookup, list(filter(None, [self._id, self._label])), yolo)
        for sheet in sheets:
            self._titles |= sheet.titles
        return sheets

    def _read_own(self, listing: Listing) -> None:
        labels, said = self._options.labels, self.said[listing.root]
        lookup, sheets = _lookup(said), []
        for paths in listing.tables:
            path = paths[0]
            if labels and path.resolve() == labels.resolve():
                continue
            try:
                found = self._sheets(paths, lookup, listing.yolo_classes)
            except SkinedgeError as error:
                if path.suffix.lower() not in (".json", ".xml"):  # Those may be anything.
                    raise
                self._findings.add("Passed over, unreadable", error)
                continue
            if any(is_prediction(sheet, path) for sheet in found):
                self._findings.add("Passed over, as a model's answers and no labels", path)
            else:
                sheets += [(path if len(paths) == 1 else path.with_name(f"*{path.suffix}"), s) for s in found]
        if any(self._label in sheet.titles for _, sheet in sheets):
            self.chosen.add(listing.root)
        label = "" if labels else self._label if listing.root in self.chosen else None
        tables = [interpret(sheet, path, lookup, self._id, label) for path, sheet in sheets]
        for table in sorted(tables, key=lambda table: table.by_lesion):
            folders = (listing.root.resolve().name, *table.path.parent.relative_to(listing.root).parts)
            self._apply(table, said, lookup, [folders[:depth] for depth in range(len(folders), 0, -1)])
        if len({part for one in said.values() for part in one.parts}) < 2:
            for one in said.values():
                one.parts.clear()

    def _apply(
        self,
        table: Table,
        said: dict[Path, _Said],
        lookup: Lookup,
        places: list[tuple[str, ...]],
        dataset: str | None = None,
    ) -> None:
        """`places` are the folders around the table. `dataset` replaces the one in which its ids hold."""
        named_part, used = part_of([table.path.stem]), False
        for row, paths in _matched(table, said, lookup, places):
            if len(paths) > 1 and not table.by_lesion and not self._one_picture([said[p] for p in paths]):
                paths, candidates = _in_class_folder(row, paths, said), paths
                for path in candidates if len(paths) != 1 and row.labels else ():
                    said[path].ambiguous = True
                paths = paths if len(paths) == 1 else []
            elif row.labels and not paths:
                self._missing.add(identity.picture_id(row.name))
            fields = {name: text for name, text in row.fields.items() if name != "same_as"}
            if partner := row.fields.get("same_as"):  # A picture may be in several pairs.
                fields, paths = {f"pair {row.name}": row.name}, [*paths, *lookup.find(partner)]
            for path in paths:
                one, used = said[path], True
                one.overriding.update(row.labels if table.overrides else ())
                one.labels.update(row.labels)
                one.parts.update([named_part] if named_part and row.labels else [])
                one.sample.fields.update(fields)
                one.sample.columns.update({} if partner else row.cells)
                if dataset and fields.keys() & {"patient", "lesion"}:
                    one.sample.dataset = dataset
        if used:
            roles = (f"{role.replace('_', ' ')}: {', '.join(titles)}" for role, titles in table.used.items())
            self._findings.read.append(f"{table.path} ({'; '.join(roles)})")
        if not (used and ("classes" in table.used or len(table.used) > 1)) and table.rows and not dataset:
            self._findings.add("Tables that give no picture a class (see --label-column)", table.path)

    @staticmethod
    def _one_picture(namesakes: list[_Said]) -> bool:
        """Whether the files that one name fits are that picture and its copies."""
        first, *others = (said.sample for said in namesakes)
        return (
            identity.is_isic(first.id)
            or len({sample.id for sample in (first, *others)}) == len(namesakes)
            or identity.look_alike([first.path, *(sample.path for sample in others)])
        )


def _lookup(said: dict[Path, _Said]) -> Lookup:
    return Lookup({path: (one.sample.id, one.folders) for path, one in said.items()})


def _in_class_folder(row: Row, paths: list[Path], said: dict[Path, _Said]) -> list[Path]:
    return [path for path in paths if not set(row.labels).isdisjoint(map(code_of, said[path].folders[1:]))]


def _matched(
    table: Table, said: dict[Path, _Said], lookup: Lookup, places: list[tuple[str, ...]]
) -> Iterator[tuple[Row, list[Path]]]:
    """Each row with the pictures that it may mean: those in the innermost of `places` that has any."""
    if table.by_lesion:
        lesions = defaultdict(list)
        for path, one in said.items():
            lesion = one.sample.fields.get("lesion")
            for name in [lesion] if lesion else {folded(path.parent.name), one.sample.id}:
                lesions[name].append(path)
        yield from ((row, lesions.get(row.name, [])) for row in table.rows)
        return
    own_part = part_of([*places[0][1:], table.path.stem])

    def find(row: Row, place: tuple[str, ...]) -> list[Path]:
        if identity.is_isic(identity.picture_id(row.name).rpartition("/")[2]):
            return lookup.find(row.name.replace("\\", "/").rpartition("/")[2])
        found = lookup.find(row.name, place, own_part)
        if len(found) > 1 and (part := PARTS.get(row.fields.get("split", ""))):
            return lookup.find(row.name, place, part) or found
        return found

    place = next((place for place in places if any(find(row, place) for row in table.rows)), places[0])
    yield from ((row, find(row, place)) for row in table.rows)
