"""Putting a finished bundle in its place, without losing a file that is not an earlier export's."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from skinedge.bundle import MANIFEST, Bundle
from skinedge.errors import BundleError, SkinedgeError

from ..storage import write

# What systems put on a drive or in a folder. Like hidden files, they are left as they are.
_SYSTEM_FILES = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"}


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A folder whose files go to `out` if all goes well, in place of the bundle that was there.

    `out` itself is never moved, so it may be a mount point or the working directory.
    """
    out = out.resolve()
    earlier = _earlier_export(out)
    try:  # Fail before the conversions, if nothing can be written there.
        tempfile.TemporaryFile(dir=next(path for path in (out, *out.parents) if path.exists())).close()
    except OSError as error:
        raise SkinedgeError(f"cannot write to {out}: {error.strerror}") from error
    with tempfile.TemporaryDirectory(prefix="skinedge-export-") as folder:
        yield Path(folder)
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out) as staging:
            _install(Path(folder), out, Path(staging), earlier)


def _earlier_export(out: Path) -> dict[str, bytes]:
    """The files that may be replaced. Raises unless `out` is new, empty, or an unchanged bundle alone."""
    names = {name for name in os.listdir(out) if name[0] != "."} - _SYSTEM_FILES if out.exists() else set()
    if not names:
        return {}
    try:
        files = {file.path.name: file.read() for file in Bundle(out).files}
    except BundleError as error:
        cause = f" ({error})" if MANIFEST in names else ""
        raise SkinedgeError(
            f"{out} is not empty, and is not a whole bundle{cause}: choose another --out"
        ) from error
    if others := names - {MANIFEST, *files}:
        raise SkinedgeError(f"{out} holds more than a bundle ({min(others)}): choose another --out")
    return {MANIFEST: (out / MANIFEST).read_bytes(), **files}


def _install(folder: Path, out: Path, staging: Path, earlier: dict[str, bytes]) -> None:
    """The old manifest leaves first and the new one comes last, so a mixture never opens as a bundle."""
    names = sorted(os.listdir(folder), key=lambda name: name == MANIFEST)
    for name in names:
        write(staging / "new" / name, (folder / name).read_bytes())
    unchanged = [
        n for n, content in earlier.items() if (out / n).is_file() and (out / n).read_bytes() == content
    ]
    with ExitStack() as undo:
        for name in unchanged:
            aside = (out / name).rename(staging / f"old-{name}")
            undo.callback(aside.replace, out / name)
        for name in names:
            try:
                (out / name).touch(exist_ok=False)
            except FileExistsError as error:
                raise SkinedgeError(
                    f"{out / name} was added or changed during the export, which would overwrite it. "
                    "Nothing was written: move it, or choose another --out"
                ) from error
            undo.callback((out / name).unlink)
            (staging / "new" / name).replace(out / name)
        undo.pop_all()
