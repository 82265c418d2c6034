"""The export's check, on a bundle whose float models are written out here."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from bundles import OFFSETS, SIZE, editing, swatch, tiny_bundle
from skinedge.bundle import Bundle
from skinedge.errors import SkinedgeError
from skinedge.manifest import file_entry
from skinedge_export.convert.verify import Verifier

# At -1 the referral is just clear, and at 0.5 the label is.
LOGITS = [-5, -4, -1, -1, -1, 0.5, 0.5, 0.5, 4, 5]


def member(offset):
    def graph(picture):
        red = tf.reduce_mean(tf.cast(picture[..., 0], tf.float32))
        return {"scores": tf.nn.softmax([[(red - 128) / 16 + offset, 0, -20]])}

    return graph


def gate(picture):
    _, green, blue = tf.unstack(tf.reduce_mean(tf.cast(picture, tf.float32), axis=(0, 1, 2)))
    return {"scores": tf.stack([[green, 40]]), "modality": tf.stack([[128, blue]])}


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation")
    for number, logit in enumerate(LOGITS):
        Image.fromarray(swatch(logit, clinical=number % 2)).save(folder / f"{number}.png")
    verifier = Verifier(sorted(folder.iterdir()), SIZE)
    verifier.expect(SimpleNamespace(name="gate", kind="gate", segmented=False), gate)
    for name, offset in OFFSETS.items():
        verifier.expect(SimpleNamespace(name=name, kind="cnn", segmented=False), member(offset))
    return verifier


def exported(folder, **changes):
    """The bundle, with the floats `old` of each named graph replaced by `new`."""
    with editing(tiny_bundle(folder)) as manifest:
        manifest.segmenter = None
        for graph in (*manifest.members, manifest.gate):
            if graph.name in changes:
                path = folder / f"{graph.name}.tflite"
                old, new = (np.float32(values).tobytes() for values in changes[graph.name])
                assert path.read_bytes().count(old) == 1
                path.write_bytes(path.read_bytes().replace(old, new))
                graph.files["tflite"] = file_entry(path.name, path.read_bytes())
    return Bundle(folder)


def shifted(by):
    return {name: ([offset - 8, 0, -20], [offset - 8 + by, 0, -20]) for name, offset in OFFSETS.items()}


def test_a_sound_export_passes_and_reports_each_answer(verifier, tmp_path):
    verifier.checks.clear()
    verifier.check(exported(tmp_path, **shifted(0.02)))
    equal = {check.name: check.equal_labels for check in verifier.checks}
    assert equal == dict.fromkeys([*OFFSETS, "gate", "modality", "label", "refer"], 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gate": ([0, 40], [0, -1])}, "gate.tflite .* clear verdicts changed"),
        ({"gate": ([0, 40], [0, 130])}, "gate.tflite .* clear verdicts changed"),
        ({"gate": ([128, 0], [250, 0])}, "gate.tflite .* 5 of its 10 clear modalities changed"),
        (shifted(-0.7), "vote .* clear labels changed"),
        (shifted(-0.46), "vote .* clear referrals changed"),
        (shifted(3), "first.tflite .* of its probability moved"),
    ],
    ids=["accepts all", "refuses all", "modality", "label", "refer", "drift"],
)
def test_a_damaged_export_fails(verifier, tmp_path, changes, message):
    with pytest.raises(SkinedgeError, match=message):
        verifier.check(exported(tmp_path, **changes))


def test_a_phone_file_must_repeat_the_runner(verifier):
    with pytest.raises(SkinedgeError, match="2 of its 10 answers changed"):
        verifier.check_linked("ensemble", "tflite", 1, np.arange(10) > 1, 0)
    with pytest.raises(SkinedgeError, match="2% of its probability moved"):
        verifier.check_linked("ensemble", "tflite", 1, np.ones(10, bool), 0.02)
