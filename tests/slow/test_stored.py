"""What earlier releases wrote must open in this one.

Each archive has a small run, its bundle, drawn pictures, and that release's answers for them. The networks'
frozen weights repeat a short random pattern, so that they compress.
"""

import json
import tarfile

import numpy as np
import pytest

from conftest import ROOT, run
from skinedge import Classifier


@pytest.fixture(params=sorted((ROOT / "tests" / "stored").glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_same_answers(stored, bundle):
    for answer in json.loads((stored / "answers.json").read_text()):
        picture = stored / answer["picture"]
        result = Classifier(bundle, "cpu", gate=False).explain(picture).result
        assert (result.label, result.refer) == (answer["label"], answer["refer"])
        shares = [list(member.probabilities.values()) for member in result.members]
        np.testing.assert_allclose(shares, answer["members"], atol=0.04)
        assert Classifier(bundle, "cpu").classify(picture).status == answer["status"]


def test_a_stored_bundle_gives_its_answers(stored):
    assert_same_answers(stored, stored / "bundle")
    assert "checksums right" in run("info", "--bundle", stored / "bundle").stdout


def test_a_stored_run_exports_to_the_same_answers(stored):
    """For a phone, so that the export also checks a single file with ties and a segmented member."""
    run("export", stored / "run", "--out", stored / "anew", "--format", "tflite", "--target", "phone")
    assert_same_answers(stored, stored / "anew")
