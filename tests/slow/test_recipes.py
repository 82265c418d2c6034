"""The papers' recipes with their real backbones, from random weights and at small sizes."""

import pytest

from conftest import PIGMENTS, SAMPLE, draw_classes, drifts_of, records, run
from skinedge import Classifier, SkinedgeError
from skinedge.bundle import Bundle
from skinedge.drawn import lesion
from skinedge_export.recipe import load_recipe
from skinedge_export.training import features

SMALL = [
    "pretrained=false",
    "sizes=96",
    "gate.backbone=alexnet",
    "gate.sizes=32",
    "gate.frozen_blocks=15",
    "epochs=1",
]
RECIPES = {  # Each with its changes, its export's options and its members.
    "colour-texture-vote": (["generations=2", "trees=8"], [], 3),
    "soft-vote-cnn": (["segmenter.sizes=32", "segmenter.epochs=6", "views=16"], ["--format", "tflite"], 4),
    "weighted-fusion": (["frozen_blocks=4", "batch=8"], [], 2),
    "max-vote-zoo": (["views=16"], ["--format", "tflite"], 10),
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
    drifts = drifts_of(report)
    assert len({graph for graph, _ in drifts}) >= members and "\ngate " in report
    assert max(drifts.values()) < 0.08
    if name in ("weighted-fusion", "deep-elm"):  # A run's kernels are float16, and int8 ones are half that.
        for member in Bundle(tmp_path / "bundle").members:
            stored = (tmp_path / "run" / "members" / f"{member.name}.safetensors").stat().st_size
            assert max(file.path.stat().st_size for file in member.files.values()) < 0.65 * stored
    (one,) = records(
        run("classify", SAMPLE, "--bundle", tmp_path / "bundle", "--format", "json", "--no-gate")
    )
    assert len(one["members"]) == members
    assert list(one["probabilities"]) == (["benign", "malignant"] if members == 2 else ["mel", "nv", "vasc"])
    assert ("segmenter" in one["timing_ms"]) == (name == "soft-vote-cnn")


def test_a_users_recipe_mixes_parts_and_computes_shared_features_once(few, tmp_path, monkeypatch):
    (tmp_path / "own.toml").write_text("""
        ties = "best"
        gate = { backbone = "alexnet", sizes = [32], epochs = 1, frozen_blocks = 15, pretrained = false }
        [[members]]
        name = "a"
        kind = "features"
        filters = ["canny", "grey"]
        descriptors = ["regions"]
        backbones = ["alexnet"]
        select = "information"
        classifiers = ["elm", "forest"]
        [[members]]
        name = "b"
        kind = "features"
        filters = ["canny", "grey"]
        backbones = ["alexnet"]
    """)
    compute, sources = features._extracted, []
    monkeypatch.setattr(
        features, "_extracted", lambda source, *rest: sources.append(source) or compute(source, *rest)
    )
    options = ["--recipe", tmp_path / "own.toml", "--out", tmp_path / "run"]
    assert "pretrained = false" in run("train", few, *options, status=2).stderr
    run("train", few, *options, *settings("pretrained=false", "a.sizes=64", "b.sizes=64"))
    assert sources == ["regions", "alexnet"]
    run("export", tmp_path / "run", "--out", tmp_path / "bundle", "--format", "tflite")
    assert Bundle(tmp_path / "bundle").voters().ties.shape == (2, 3)
    assert (
        Classifier(tmp_path / "bundle", gate=False).classify(lesion(99, PIGMENTS["mel"], (300, 225))).label
        == "mel"
    )


def test_set_changes_a_key_everywhere_or_for_one_member():
    changes = {
        "vote": "soft",
        "sizes": "64",
        "mobilenetv2.sizes": "[96, 128]",
        "handcrafted.filters": "grey,median",
    }
    recipe = load_recipe("default", 2, changes)
    assert recipe.vote == "soft" and recipe.members[-1].filters == ("grey", "median")
    assert [graph.sizes for graph in recipe.graphs] == [(64,), (96, 128), *[(64,)] * len(recipe.members)]
    assert (recipe.members[0].epochs, recipe.gate.epochs) == (2, 2)
    for change, cause in (({"nett.epochs": "1"}, "no nett.epochs"), ({"epochs": "many"}, "Expected `int`")):
        with pytest.raises(SkinedgeError, match=cause):
            load_recipe("default", None, change)


def test_a_recipe_that_cuts_out_lesions_asks_for_masks(tmp_path):
    data = draw_classes(tmp_path / "data", 2)
    refusal = run("train", data, "--recipe", "soft-vote-cnn", "--out", tmp_path / "run", status=2)
    assert "needs masks" in refusal.stderr
