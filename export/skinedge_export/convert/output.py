"""Putting a finished bundle in its place."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skinedge import bundle
from skinedge.errors import BundleError, SkinedgeError


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A folder that becomes `out` if all goes well. Only a bundle with nothing else in it is replaced."""
    out = out.resolve()
    if out.exists() and (names := set(os.listdir(out)) - {".DS_Store"}):
        try:
            old = bundle.Bundle(out)
        except BundleError as error:
            raise SkinedgeError(
                f"{out} is not empty, and is not a whole bundle: choose another --out"
            ) from error
        if others := names - {bundle.MANIFEST, *(file.path.name for file in old.files)}:
            raise SkinedgeError(f"{out} holds more than a bundle ({min(others)}): choose another --out")
    beside = next(parent for parent in out.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=beside) as scratch:
        new, aside = Path(scratch, "new"), Path(scratch, "old")
        yield new
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            if out.exists():
                out.rename(aside)
            new.rename(out)
        finally:
            if aside.exists() and not out.exists():
                aside.rename(out)
