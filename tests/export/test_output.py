import os
import shutil
from pathlib import Path

import pytest

from bundles import editing, tiny_bundle
from skinedge.bundle import Bundle
from skinedge.errors import SkinedgeError
from skinedge_export.convert.output import replacing


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out(tmp_path):
    """An earlier export, with a graph that the new one lacks."""
    return tiny_bundle(tmp_path / "out")


@pytest.fixture
def new(tmp_path):
    folder = tiny_bundle(tmp_path / "new")
    with editing(folder) as manifest:
        manifest.segmenter = None
    (folder / "segmenter.tflite").unlink()
    return folder


def export(new, out, meanwhile=lambda: None):
    with replacing(out) as folder:
        shutil.copytree(new, folder, dirs_exist_ok=True)
        meanwhile()


def test_an_earlier_export_is_replaced_whole(new, out):
    export(new, out)
    assert contents(out) == contents(new)


@pytest.mark.parametrize("name", ["notes.txt", "segmenter.tflite"])
def test_a_file_written_during_the_export_is_kept(new, out, name):
    export(new, out, lambda: (out / name).write_text("mine"))
    assert contents(out) == contents(new) | {name: b"mine"}


@pytest.mark.parametrize("name", ["gate.tflite", "manifest.json"])
def test_a_file_written_during_the_export_is_not_overwritten(new, out, name):
    before = contents(out)
    with pytest.raises(SkinedgeError, match=f"{name} was added or changed"):
        export(new, out, lambda: (out / name).write_text("mine"))
    assert contents(out) == before | {name: b"mine"}


def test_a_folder_made_during_the_export_keeps_its_files(new, tmp_path):
    out = tmp_path / "a" / "b"
    export(new, out, lambda: (out / "photos").mkdir(parents=True))
    assert contents(out) == contents(new) | {"photos": False}


def test_the_working_directory_stays_the_same_folder(new, out, monkeypatch):
    """A mount point cannot be renamed either, and has the drive's own files."""
    (out / "lost+found").mkdir()
    (out / ".gitignore").write_text("*")
    monkeypatch.chdir(out)
    inode = out.stat().st_ino
    export(new, Path("."))
    assert (out.stat().st_ino, Bundle(".").segmenter) == (inode, None)
    assert contents(out) == contents(new) | {"lost+found": False, ".gitignore": b"*"}


def test_an_edited_file_of_the_same_size_is_not_an_earlier_exports(new, out):
    (out / "gate.tflite").write_bytes((out / "gate.tflite").read_bytes()[::-1])
    with pytest.raises(SkinedgeError, match=r"gate\.tflite is altered"):
        export(new, out, lambda: pytest.fail("it must be refused before the conversions"))


@pytest.mark.parametrize("moves", range(5))
def test_an_interruption_among_the_moves_restores_the_earlier_export(new, out, monkeypatch, moves):
    before, replace, calls = contents(out), os.replace, []

    def interrupted(source, target):
        if Path(target).parent == out:
            calls.append(target)
            if len(calls) == moves + 1:
                raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(new, out)
    assert contents(out) == before
