"""The device install, in new environments outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from conftest import ROOT, SAMPLE

WITHOUT_HEIC = ROOT / "firmware-notes" / "requirements-no-heic.txt"
FOR_32_BIT = ROOT / "firmware-notes" / "requirements-32bit.txt"


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def installed(folder, *installs):
    """A function that runs `skinedge` in a new environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    for arguments in installs:
        pip("--python", folder / "bin" / "python", "install", "--no-compile", *arguments)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return lambda *arguments: subprocess.run(
        [folder / "bin" / "skinedge", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )


def assert_classifies(skinedge, classifier):
    done, expected = skinedge("classify", SAMPLE, "--format", "json"), classifier.classify(SAMPLE)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["probabilities"] == pytest.approx(expected.probabilities, abs=0.02)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_classifies_and_names_the_extras_it_lacks(wheel, tmp_path, classifier):
    assert wheel.stat().st_size <= 40e6
    skinedge = installed(tmp_path, [wheel])
    assert_classifies(skinedge, classifier)
    for arguments, extra in [
        (["export", "--out", "new"], "export"),
        (["train", ".", "--out", "new"], "export"),
        (["evaluate", "."], "export"),
        (["watch"], "camera"),
        (["serve"], "serve"),
    ]:
        done = skinedge(*arguments)
        assert done.returncode == 2 and f'pip install ".[{extra}]"' in done.stderr


def test_the_install_without_pillow_heif_classifies_and_names_it_for_a_heic(wheel, tmp_path, classifier):
    skinedge = installed(tmp_path, ["-r", WITHOUT_HEIC], ["--no-deps", wheel])
    assert not list(tmp_path.rglob("*heif*"))
    assert_classifies(skinedge, classifier)
    (tmp_path / "photo.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    done = skinedge("classify", "photo.heic")
    assert done.returncode == 1 and "needs pillow-heif" in done.stdout


def test_the_requirements_files_keep_up_with_the_runners_dependencies():
    needed = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    for file, others in [
        (WITHOUT_HEIC, {"pillow-heif"}),
        (FOR_32_BIT, {"pillow-heif", "ai-edge-litert", "numpy"}),
    ]:
        assert {line.split(">")[0] for line in needed - set(file.read_text().splitlines())} == others


def test_a_git_url_installs(tmp_path, classifier):
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        pytest.skip("needs a git clone")
    assert_classifies(installed(tmp_path, [f"git+{ROOT.as_uri()}"]), classifier)


@pytest.mark.skipif(sys.platform != "linux" or sys.version_info >= (3, 12), reason="no tflite-runtime wheel")
def test_the_install_for_32_bit_pi_os_runs_on_tflite_runtime(wheel, tmp_path, classifier):
    skinedge = installed(tmp_path, ["-r", FOR_32_BIT], ["--no-deps", wheel])
    assert_classifies(skinedge, classifier)
    assert "ai-edge-litert is not installed" in skinedge("info").stdout
