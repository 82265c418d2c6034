import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from skinedge import Classifier
from skinedge.bundle import shipped
from skinedge.cli import cli
from skinedge.drawn import lesion, mask

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "models" / "sample.jpg"
PIGMENTS = {"mel": (70, 50, 52), "nv": (176, 112, 70), "vasc": (170, 30, 90)}
TINY_RECIPE = """
[gate]
sizes = [32]
epochs = 1
pretrained = false

[segmenter]
sizes = [64]
epochs = 10
batch = 16
learning_rate = 1e-2
pretrained = false

[[members]]
name = "net"
kind = "cnn"
backbone = "mobilenetv4_small"
sizes = [64]
epochs = 15
batch = 16
learning_rate = 4e-3
pretrained = false

[[members]]
name = "colours"
kind = "handcrafted"
generations = 3
trees = 8
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what is slow. The recipes take longest, so one worker starts on them at once."""
    for item in items:
        if item.path.parent.name == "slow" or "training" in item.fixturenames:
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.name != "test_recipes.py")


def drifts_of(report):
    """By graph and format, from what `export` printed."""
    return {tuple(row[:2]): float(row[-1]) for row in map(str.split, report.splitlines()) if "%" in row[-2]}


def run(*arguments, status=0, **options):
    """The command line, in this process."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def command(*arguments):
    return [sys.executable, "-m", "skinedge", *map(str, arguments)]


def run_process(*arguments, **environment):
    return subprocess.run(command(*arguments), capture_output=True, text=True, env=os.environ | environment)


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def encoded(image, form="JPEG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def draw_classes(folder, count, first_seed=0, masks=False):
    for index, (label, pigment) in enumerate(PIGMENTS.items()):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            seed = first_seed + index * count + number
            lesion(seed, pigment, (300, 225)).save(folder / label / f"{seed}.jpg", quality=92)
            if masks:
                mask(seed, (300, 225)).save(folder / label / f"{seed}_segmentation.png")
    return folder


@pytest.fixture(scope="session")
def real_data():
    """A folder with ham10000/ and the other public datasets, where the developer has them."""
    folder = Path(os.environ.get("SKINEDGE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real datasets are not here: set SKINEDGE_DATA")
    return folder


@pytest.fixture(scope="session")
def classifier():
    return Classifier(backend="cpu")


@pytest.fixture
def bundle_copy(tmp_path):
    return shutil.copytree(shipped("bundle"), tmp_path / "bundle")


@pytest.fixture(scope="session")
def drawn_data(tmp_path_factory):
    return draw_classes(tmp_path_factory.mktemp("drawn"), 20, masks=True)


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.toml"
    path.write_text(TINY_RECIPE)
    return path


@pytest.fixture(scope="session")
def training(tmp_path_factory, drawn_data, tiny_recipe):
    """A finished run's folder, and what the command printed."""
    folder = tmp_path_factory.mktemp("training") / "run"
    return folder, run("train", drawn_data, "--out", folder, "--recipe", tiny_recipe)


@pytest.fixture(scope="session")
def exporting(training):
    folder = training[0].with_name("bundle")
    return folder, run("export", training[0], "--out", folder)
