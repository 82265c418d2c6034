"""Finding the pictures in a folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

PICTURE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".avif",
    ".heic", ".heif", ".hif", ".gif", ".jxl", ".dcm", ".dicom",
)  # fmt: skip
MARK = "skinedge"  # The key of the text that comes first in an explanation's PNG files.
# What storage boxes and operating systems keep beside a user's files: thumbnails, deleted files, snapshots.
_SYSTEM_NAMES = frozenset({
    "@eadir", "@tmp", "@sharesnap", "#recycle", "#snapshot",  # Synology
    "@__thumb", "@recycle", "@recently-snapshot", "@transcode",  # QNAP
    "~snapshot", "~snapshots", "lost+found",
    "__macosx", "network trash folder", "temporary items",
    "$recycle.bin", "recycler", "system volume information", "thumbs.db", "ehthumbs.db", "desktop.ini",
})  # fmt: skip
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_BRANDS = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")  # At bytes 8 to 12.


def walk(folder: str, visited: set[str] | None = None) -> Iterator[str]:
    """The files below `folder` in name order, without hidden ones and a system's own.

    Each folder is entered once. One that cannot be listed is yielded itself, so that reading it reports why.
    """
    visited = set() if visited is None else visited
    real = os.path.realpath(folder)
    if real in visited:
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
            continue
        if os.path.isdir(entry.path):
            yield from walk(entry.path, visited)
        else:
            yield entry.path


def is_picture(path: str) -> bool:
    """By its extension or its first bytes. What cannot be read may be one, and an explanation is none."""
    named = path.lower().endswith(PICTURE_SUFFIXES)
    if not os.path.isfile(path):
        return named or os.path.isdir(path)
    try:
        with open(path, "rb") as file:
            start = file.read(132)
    except OSError:
        return True
    ours = f"tEXt{MARK}\0".encode() in start
    known = start.startswith(_SIGNATURES) or start[8:12] in _BRANDS or start[128:] == b"DICM"
    return not ours and (named or known) and os.path.basename(path).upper() != "DICOMDIR"


def walked(sources: Iterable[T], on_skip: Callable[[str], object] | None = None) -> Iterator[T | str]:
    """`sources`, with each folder replaced by the pictures in it. `on_skip` gets each of its other files."""
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            for path in walk(os.fsdecode(source)):
                if is_picture(path):
                    yield path
                elif on_skip:
                    on_skip(path)
        else:
            yield source
