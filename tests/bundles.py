"""Making and changing bundles, without the export package."""

from contextlib import contextmanager

from skinedge.manifest import decode, encode


@contextmanager
def editing(folder):
    """The bundle's manifest, which is then written again with a valid checksum."""
    path = folder / "manifest.json"
    manifest = decode(path.read_bytes())
    yield manifest
    path.write_bytes(encode(manifest))
