import errno
import os
import shutil
import signal
import subprocess
import sys

import pytest

from conftest import run

# The command, killed with a file written but not yet in its place.
KILLED = """
import os, sys
from skinedge.cli import main
writes = iter(range(int(sys.argv.pop(1)), -1, -1))
os.fsync = lambda _: next(writes) or os.kill(os.getpid(), 9)
main()
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(params=["kill -9", "full disk"])
def interrupted(request, monkeypatch):
    """Runs a command that is stopped after `writes` files."""

    def killed(writes, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", KILLED, *map(str, [writes, *arguments])], capture_output=True
        )
        assert done.returncode == -signal.SIGKILL, done.stderr

    def starved(writes, *arguments):
        room = iter(range(writes))

        def fsync(_):
            if next(room, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            assert "No space" in run(*arguments, status=2).stderr

    return killed if request.param == "kill -9" else starved


def test_a_stopped_training_leaves_the_run_whole_and_goes_on(
    interrupted, training, drawn_data, tiny_recipe, tmp_path
):
    folder = shutil.copytree(training[0], tmp_path / "run")
    whole = contents(folder)
    (folder / "members" / "colours.safetensors").unlink()
    before, arguments = contents(folder), ["train", drawn_data, "--out", folder, "--recipe", tiny_recipe]
    interrupted(4, *arguments)  # The fifth file is the member.
    assert contents(folder) == before
    assert "net is trained already" in run(*arguments).stderr
    assert contents(folder).keys() == whole.keys()


def test_a_stopped_export_leaves_the_earlier_bundle_whole(interrupted, training, bundle_copy):
    before = contents(bundle_copy)
    interrupted(0, "export", training[0], "--out", bundle_copy, "--format", "tflite")
    assert contents(bundle_copy) == before
