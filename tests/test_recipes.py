"""The papers' recipes with their real backbones, from random weights and at small sizes."""


import pytest

from conftest import SAMPLE, draw_classes, records, run

SMALL = ["pretrained=false", "sizes=96", "gate.sizes=32", "gate.frozen_blocks=15", "epochs=1"]
RECIPES = {  # Each with its changes, its export's options and its members.
    "colour-texture-vote": (["generations=2", "trees=8"], [], 3),
    "soft-vote-cnn": (["segmenter.sizes=32", "segmenter.epochs=6", "views=16"], ["--target", "phone"], 4),
    "weighted-fusion": (["frozen_blocks=4", "batch=8"], [], 2),
    "max-vote-zoo": (["views=16"], [], 10),
    "deep-elm": (["elm.sizes=32", "views=32", "features=32", "generations=2"], [], 1),
}


def settings(*changes):
    return [word for change in changes for word in ("--set", change)]


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return draw_classes(tmp_path_factory.mktemp("few"), 6, masks=True)


@pytest.mark.parametrize("name", RECIPES)
def test_a_papers_recipe_trains_exports_and_classifies(name, few, tmp_path):
    changes, options, members = RECIPES[name]
    run("train", few, "--recipe", name, "--out", tmp_path / "run", *settings(*SMALL, *changes))
    report = run("export", tmp_path / "run", "--out", tmp_path / "bundle", *options).stdout
    # The export has compared each file with its Keras or scikit-learn original.
    drifts = {tuple(row[:2]): float(row[-1]) for row in map(str.split, report.splitlines()) if "%" in row[-2]}
    assert len(drifts) >= 2 * (members + 1)
    assert max(drift for (graph, _), drift in drifts.items() if graph != "gate") < 0.08
    one, other = (
        records(run("classify", SAMPLE, "--bundle", tmp_path / "bundle", "--format", "json", *backend))[0]
        for backend in (["--no-gate"], ["--no-gate", "--backend", "onnx"])
    )
    assert len(one["members"]) == members
    assert list(one["probabilities"]) == (["benign", "malignant"] if members == 2 else ["mel", "nv", "vasc"])
    assert one["probabilities"] == pytest.approx(other["probabilities"], abs=0.05)
    assert ("segmenter" in one["timing_ms"]) == (name == "soft-vote-cnn")
