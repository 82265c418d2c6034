"""Trains, exports and measures the papers' recipes at a budget that fits two cores.

    python benchmarks/recipes.py DATA OUT [RECIPE...]

DATA holds ham10000/, isic2016/ and split.csv. What OUT has already is kept, so that a second call, on an
idle machine, only times the bundles. Accuracy, size and time are without the gate, which no paper has.
"""

import json
import subprocess
import sys
from pathlib import Path

from skinedge.text import table

NO_GATE = "gate.sizes=32 gate.epochs=1 gate.frozen_blocks=15"
BUDGETS = {
    "colour-texture-vote": "",
    "soft-vote-cnn": """
        views=3000 segmenter.epochs=1 segmenter.frozen_blocks=99
        segmenter.backbones=mobilenetv2,efficientnet_lite0
        vgg19.backbones=resnet50 joined.backbones=mobilenetv2,resnet50,inception_v3""",
    "weighted-fusion": "sizes=128 epochs=5 frozen_blocks=4 learning_rate=5e-4",
    "max-vote-zoo": """
        views=2500 sizes=128 alexnet.epochs=1 alexnet.sizes=96
        vgg16.backbones=efficientnet_lite0
        xception.backbones=efficientnet_lite0 xception.sizes=96
        resnet50v2.backbones=resnet50 resnet50v2.sizes=64
        densenet201.backbones=densenet121 densenet201.sizes=64
        inception_resnet_v2.backbones=inception_v3 inception_resnet_v2.sizes=96""",
    "deep-elm": "views=4000 sizes=128 backbones=densenet121 features=256 hidden_units=1000",
}


def skinedge(*arguments):
    command = [sys.executable, "-m", "skinedge", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measured(data, folder, name):
    source = data / ("isic2016" if name == "weighted-fusion" else "ham10000")
    model = ["--bundle", folder / "bundle", "--no-gate", "--format", "json"]
    if not (folder / "bundle").exists():
        changes = [f"--set={change}" for change in f"{BUDGETS[name]} {NO_GATE}".split()]
        split = ["--split", data / "split.csv"] * (source.name == "ham10000")
        skinedge("train", source, *split, "--recipe", name, *changes, "--out", folder / "run")
        print(skinedge("export", folder / "run", "--format", "tflite", "--out", folder / "bundle"))
    if not (folder / "evaluation.json").exists():
        (folder / "evaluation.json").write_text(skinedge("evaluate", source, *model))
    summary = json.loads((folder / "evaluation.json").read_text())
    stages = json.loads(skinedge("bench", "--runs", 15, *model))["configurations"][0]["stages"]
    scores = summary["votes"][summary["vote"]]
    return [
        name,
        f"{summary['pictures']}",
        *(
            "{value:.3f} ({low:.2f}-{high:.2f})".format(**scores[key])
            for key in ("accuracy", "balanced_accuracy", "malignancy_auc")
        ),
        f"{sum(stage['bytes'] or 0 for stage in stages) / 1e6:.1f}",
        f"{stages[-1]['median_ms']:.0f}",
    ]


if __name__ == "__main__":
    data, out, *names = sys.argv[1:]
    rows = [measured(Path(data), Path(out, name), name) for name in names or BUDGETS]
    print(table([["recipe", "pictures", "accuracy", "balanced", "malignancy AUC", "MB", "ms"], *rows]))
