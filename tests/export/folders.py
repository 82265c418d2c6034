"""Small data sets for tests, and `skinedge dataset` on them."""

import random
from pathlib import Path

from PIL import Image, ImageDraw

from conftest import records, run

MASK = object()


def noise(seed):
    return Image.frombytes("RGB", (24, 24), random.Random(seed).randbytes(24 * 24 * 3))


def lay_out(folder, files):
    """A picture is noise, drawn from its name or from the text that is given for it."""
    for name, content in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is MASK:
            content = Image.new("L", (64, 64))
            ImageDraw.Draw(content).ellipse((10, 10, 30 + len(name) % 20, 50), 255)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif isinstance(content, Image.Image):
            content.save(path)
        elif name.lower().endswith((".jpg", ".png", ".bmp")):
            noise(content or name).save(path)
        else:
            path.write_text(content, encoding="utf-8", newline="")
    return folder


class Shown(dict):
    """The command's records by the picture's path within the folder, and what it said beside them."""

    def __init__(self, folder, *arguments):
        result = run("dataset", folder, *arguments, "--format", "json")
        found = records(result)
        super().__init__({Path(r["path"]).relative_to(folder).as_posix(): r for r in found})
        self.said = result.stderr

    def column(self, key):
        return {name: record[key] for name, record in self.items()}

    def groups(self):
        names = set(self.column("group").values())
        return sorted(sorted(name for name in self if self[name]["group"] == group) for group in names)


def shown(folder, files, *arguments):
    return Shown(lay_out(folder, files), *arguments)


def refusal(folder, files, *arguments):
    return run("dataset", lay_out(folder, files), *arguments, status=2).stderr
