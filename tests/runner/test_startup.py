import shutil
import subprocess
import sys

import pytest

from conftest import ROOT
from skinedge.bundle import Bundle

INTERRUPTED_IMPORT = """
import runpy, signal, sys

class Finder:
    def find_spec(self, name, path, target=None):
        if name == module:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise getattr(__builtins__, error)

module, error = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
sys.argv[1:] = ["classify", "photo.jpg"]
runpy.run_module("skinedge", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["click", "PIL", "numpy"])
@pytest.mark.parametrize("error", ["KeyboardInterrupt", "ImportError"])
def test_ctrl_c_during_an_import_ends_without_a_traceback(module, error):
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT, module, error], capture_output=True)
    assert (done.returncode, done.stderr.strip()) == (130, b"Interrupted.")


@pytest.mark.skipif(not ((ROOT / ".git").exists() and shutil.which("git")), reason="needs a git clone")
def test_a_checkout_with_autocrlf_keeps_the_models_bytes(tmp_path):
    git = ["git", "-C", ROOT, "-c", "core.autocrlf=true"]
    names = subprocess.check_output([*git, "ls-files", "models", "*.sh"], text=True).splitlines()
    subprocess.run([*git, "checkout-index", f"--prefix={tmp_path}/", *names], check=True)
    for name in names:
        assert (tmp_path / name).read_bytes() == subprocess.check_output([*git, "show", f":{name}"]), name
    assert Bundle(tmp_path / "models" / "bundle").members
