"""The tutorial's own commands, on a drawn clinic and the shipped model."""

import re
import shlex

from conftest import PIGMENTS, ROOT, run
from skinedge import Classifier
from skinedge.drawn import lesion


def test_the_tutorials_commands_lead_to_a_phone_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clinic").mkdir()
    rows = ["image_id,label,patient_id"]
    for number in range(30):
        code, name = (("nv", "nevus"), ("mel", "melanoma"))[number % 2]
        lesion(number, PIGMENTS[code]).save(tmp_path / "clinic" / f"{number}.jpg", quality=92)
        rows.append(f"{number}.jpg,{name},{number}")
    (tmp_path / "clinic" / "labels.csv").write_text("\n".join(rows))
    commands = re.findall(r"^skinedge (.*)$", (ROOT / "docs" / "tutorial.md").read_text(), re.MULTILINE)
    printed = {command.split()[0]: run(*shlex.split(command)).output for command in commands}

    assert list(printed) == ["dataset", "evaluate", "calibrate", "train", "export"]
    assert "needs 32" in printed["calibrate"] and "than the one it started from" in printed["train"]
    assert (tmp_path / "phone" / "ensemble.tflite").exists() and (tmp_path / "after.html").exists()
    tuned, shipped = Classifier(tmp_path / "phone", gate=False), Classifier().bundle
    assert len(tuned.bundle.classes) == len(shipped.classes) and shipped.licence in tuned.bundle.licence
    assert tuned.classify(lesion(99, PIGMENTS["mel"])).label == "mel"
