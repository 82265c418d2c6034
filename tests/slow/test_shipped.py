import pytest

from conftest import records, run
from skinedge.bundle import Bundle
from skinedge_export.exporting import modality_of
from skinedge_export.run import Run


def test_it_is_int8_and_within_its_sizes():
    bundle = Bundle()
    sizes = {graph.name: len(graph.files["tflite"].read()) for graph in bundle.graphs}
    assert bundle.precision == "int8"
    assert sum(sizes.values()) <= 12e6 and sizes["handcrafted"] <= 1e6 and sizes["segmenter"] <= 0.5e6


def test_its_bundle_has_its_runs_calibration():
    description = Run.named("shipped").read()
    assert Bundle().modalities == [modality_of(one, description) for one in description.calibrations]


def test_its_accuracy_on_the_ham10000_test_split(real_data):
    (summary,) = records(run("evaluate", real_data / "ham10000", "--format", "json"))
    assert summary["pictures"] == pytest.approx(985, abs=2)
    assert summary["refused"]["value"] <= 0.02
    assert summary["votes"]["max"]["balanced_accuracy"]["value"] >= 0.75
    assert summary["members"]["handcrafted"]["balanced_accuracy"]["value"] >= 0.5
    assert summary["dice"]["value"] >= 0.92
