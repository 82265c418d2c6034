"""Finding the picture that a table's cell names."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from .identity import original_name, picture_id
from .layouts import part_of
from .text import folded


class Lookup:
    """Over pictures, each with the folders from the given one down to it."""

    def __init__(self, pictures: Mapping[Path, tuple[str, tuple[str, ...]]]) -> None:
        self._names: dict[str, list[Path]] = defaultdict(list)
        self._within: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._folders: dict[Path, tuple[str, ...]] = {}
        self._aliases: dict[str, set[str]] = defaultdict(set)
        for path, (name, folders) in pictures.items():
            self._folders[path] = tuple(map(folded, folders))
            self._names[name].append(path)
            for folder in dict.fromkeys(self._folders[path]):
                self._within[folder, name].append(path)
            if name.isdigit():  # A spreadsheet drops leading zeros.
                self._aliases[name.lstrip("0")].add(name)
        self._known_folders = {folder for folder, _ in self._within}
        self._copies: dict[str, list[str]] = defaultdict(list)
        for name in self._names:
            if (original := original_name(name)) != name:
                self._copies[original].append(name)

    def __call__(self, text: str) -> bool:
        """Whether any picture has this name."""
        return 0 < len(text) < 2000 and bool(self._ids(text)[1])

    def _ids(self, text: str) -> tuple[list[str], list[str]]:
        """The folders in `text`, and the ids that its last name may stand for."""
        *folders, name = picture_id(text).split("/")
        if name not in self._names and re.search("[%?]", text):  # An address.
            *folders, name = picture_id(unquote(text.replace("?d=", "").partition("?")[0])).split("/")
        if name in self._names:
            return folders, [name]
        if name.isdigit() and len(padded := self._aliases.get(name.lstrip("0"), ())) == 1:
            return folders, list(padded)
        if re.match("[0-9a-f]{8}-", name) and name[9:] in self._names:  # As Label Studio uploads it.
            return folders, [name[9:]]
        return folders, self._copies.get(name, [])

    def find(self, text: str, near: tuple[str, ...] = (), part: str | None = None) -> list[Path]:
        """What `text` may mean, within the folders `near`. `part` is the table's or the row's."""
        folders, names = self._ids(text)
        part, near = part_of(folders) or part, tuple(map(folded, near))
        wanted = self._known_folders.intersection(folders)
        found = []
        for name in names:
            lists = (self._within.get((folder, name), []) for folder in (*wanted, *near))
            found += [
                path
                for path in min(lists, key=len, default=self._names[name])
                if (own := self._folders[path])[: len(near)] == near and wanted.issubset(own)
            ]
        if part:
            found = [path for path in found if part_of(self._folders[path][1:]) in (None, part)]
        if len(found) > 1:
            whole = "/" + folded(text).replace("\\", "/").removeprefix("./").lstrip("/")
            beside = (*near, *folders)
            exact = [p for p in found if ("/" + folded(p.as_posix())).endswith(whole)] or found
            found = [path for path in exact if near and self._folders[path] == beside] or exact
        return found
