"""What the folders of a data set hold, and what their names say: a class, a part of the split, or nothing."""

import functools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from skinedge.errors import SkinedgeError
from skinedge.files import is_picture, walk

from . import annotations, masks, sheets
from .columns import PARTS
from .diagnoses import code_of, is_malignant
from .identity import picture_id
from .samples import Findings
from .text import words

_PLAIN_WORDS = (
    "all|archive|aug|augmented|base|batch|bmp|clinical|content|data|dataset|default|dermoscopic|dermoscopy|dir"
    "|export|file|fold|folder|ham|image|img|input|isic|jpeg|jpg|new|original|output|part|photo|pic|picture|png"
    "|processed|raw|resized|set|sorted|split|subset|task"
)
_PLAIN = re.compile(rf"(?:(?:{_PLAIN_WORDS})s?\d*)+")
_PART = re.compile(rf"({'|'.join(PARTS)})\d*(?:{_PLAIN.pattern})?")
_UNLABELLED = {"unlabeled", "unlabelled", "unsorted"}
_THUMBNAILS = {"thumb", "thumbs", "thumbnail", "thumbnails"}

_Names = tuple[str, ...]


@dataclass
class Listing:
    """The files of one given folder."""

    root: Path
    pictures: dict[Path, str]
    """With their ids."""
    masks: dict[Path, Path]
    """By picture."""
    tables: list[list[Path]]
    """Each is one file, or a folder's files that each annotate one picture."""
    yolo_classes: Path | None


def list_folder(root: Path, findings: Findings) -> Listing:
    if not root.is_dir():
        raise SkinedgeError(f"{root} is not a folder")
    files: dict[Path, str] = {}
    others = []
    for file in walk(str(root)):
        path, name = Path(file), picture_id(os.path.basename(file))
        if name.endswith(
            (*sheets.SUFFIXES, *sheets.OTHER_WORKBOOKS, *annotations.SUFFIXES, ".txt")
        ) or not is_picture(file):
            others.append(path)
        elif path.parent != root and path.parent.name.casefold() in _THUMBNAILS:
            findings.add("Left out, as thumbnails", path)
        else:
            files[path] = name
    pictures, own_masks, unused = masks.separate(files, root)
    for path in unused:
        findings.add("Left out, as masks or maps that are not used", path)
    yolo = next((path for path in others if path.name.lower() in annotations.YOLO_CLASSES), None)
    names, tables = set(pictures.values()), defaultdict(list)
    for path in others:
        name, suffix = path.name.lower(), path.suffix.lower()
        if name.startswith(("hmnist", "~$")):  # Kaggle's pixel dumps, and Excel's lock files.
            continue
        if picture_id(path.stem) in names and (suffix in annotations.SUFFIXES or (yolo and suffix == ".txt")):
            tables[path.parent].append(path)
        elif suffix in sheets.OTHER_WORKBOOKS:
            findings.add("Passed over, until saved as .xlsx or CSV", path)
        elif suffix in (*sheets.SUFFIXES, *annotations.SUFFIXES) or name in (
            "ham10000_metadata",  # Dataverse drops its extension.
            "ph2_dataset.txt",
            "labels.txt",
        ):
            tables[path].append(path)
    return Listing(root, pictures, own_masks, list(tables.values()), yolo)


@functools.lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str | None, str]:
    """The part that a folder's name gives, and what is left of it that could name a class."""
    spaced = words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).split()
    parts = {PARTS[match[1]] for word in spaced if (match := _PART.fullmatch(word))}
    rest = [word for word in spaced if not (_PART.fullmatch(word) or _PLAIN.fullmatch(word))]
    if len(rest) == len(spaced):
        return None, unicodedata.normalize("NFC", name)
    part = next(iter(parts)) if len(parts) == 1 else None
    if is_malignant(" ".join(rest)) is not None and is_malignant(name) is None:
        return part, " ".join(rest)
    plain = parts or all(word.isdigit() or (len(word) == 1 and word != spaced[0]) for word in rest)
    return part, "" if plain and is_malignant(name) is None else unicodedata.normalize("NFC", name)


def part_of(names: Iterable[str]) -> str | None:
    """The part that the innermost of these folders or files gives."""
    return next(filter(None, (_meaning(name)[0] for name in reversed(list(names)))), None)


def classes_of(folders: Collection[_Names], named: Collection[str]) -> dict[_Names, _Names]:
    """For each folder with pictures: its class, and then any well-known classes within that. May be empty.

    A class is a folder with a well-known name or one of `named`, or one beside it. Where there is
    none, it is the first level of folders that does more than wrap or divide the data.
    """
    codes = set(map(code_of, named))

    def known(name: str) -> bool:
        return code_of(name) in codes or is_malignant(name) is not None

    paths = {
        folder: tuple(
            filter(None, (name if code_of(name) in codes else _meaning(name)[1] for name in folder))
        )
        for folder in folders
    }
    inside: dict[_Names, set[str]] = defaultdict(set)
    for path in paths.values():
        for depth in range(len(path)):
            inside[path[: depth + 1]].update(name for name in path[depth + 1 :] if known(name))

    held = Counter(path[: depth + 1] for path in paths.values() for depth in range(len(path)))
    total = sum(map(bool, paths.values()))

    def is_class(path: _Names) -> bool:
        """A folder named melanoma that holds melanoma and nevus only wraps them."""
        if not known(path[-1]):
            return False
        verdicts = {is_malignant(name) for name in inside[path]} - {None}
        if len(verdicts) > 1:
            return False
        if held[path] < total:
            return True
        # It holds everything, so it is a class only if its folders may be patients or cases.
        below = {other[len(path)] for other in paths.values() if len(other) > len(path)}
        return all(re.search(r"\d", name) and not known(name) for name in below)

    classes = {path for path in inside if is_class(path)}
    parents = {path[:-1] for path in classes}
    level = min(map(len, parents)) if classes else _first_level(set(paths.values()))
    found = {}
    for folder, path in paths.items():
        own = [path[depth] for depth in range(len(path)) if path[: depth + 1] in classes]
        depth = max((depth for depth in range(len(path)) if path[:depth] in parents), default=level)
        labels = tuple(own) or path[depth : depth + 1]
        found[folder] = () if _UNLABELLED & set(map(words, path)) else labels
    return found


def _first_level(paths: set[_Names]) -> int:
    """Below one folder that holds all, and below folders that all hold the same folders."""
    paths, depth = paths - {()}, 0
    while paths and all(len(path) > depth + 1 for path in paths):
        children = defaultdict(set)
        for path in paths:
            children[path[: depth + 1]].add(path[depth + 1])
        first, *others = children.values()
        if others and (len(first) < 2 or any(other != first for other in others)):
            break
        depth += 1
    return depth
