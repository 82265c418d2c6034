import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageEnhance, ImageFilter

from skinedge import Classifier
from skinedge.drawn import lesion

GOOD = lesion()


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (lambda: GOOD.resize((160, 120)), "too small"),
        (lambda: ImageEnhance.Brightness(GOOD).enhance(0.12), "too dark"),
        (lambda: ImageEnhance.Brightness(GOOD).enhance(2.5), "too bright"),
        (lambda: GOOD.convert("L"), "without colour"),
        (lambda: GOOD.filter(ImageFilter.GaussianBlur(12)), "blurred"),
        (lambda: GOOD.crop((0, 250, 150, 400)), "bare skin"),
        (lambda: np.asarray(GOOD)[..., ::-1], "BGR"),
        (skimage.data.chelsea, "not a skin lesion"),
        (skimage.data.coffee, "not a skin lesion"),
        (
            lambda: np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8),
            "not a skin lesion",
        ),
    ],
)
def test_a_picture_that_cannot_be_judged_gets_a_reason_and_no_label(classifier, picture, reason):
    result = classifier.classify(picture())
    assert (result.status, result.label, result.refer, result.members) == ("unusable", None, None, [])
    assert reason in result.reason


def test_dark_skin_and_a_round_view_are_accepted(classifier):
    pixels = np.asarray(GOOD)
    y, x = np.indices(pixels.shape[:2])
    for changed in (pixels * [0.55, 0.42, 0.35], pixels * (np.hypot(x - 300, y - 225) < 260)[..., None]):
        assert classifier.classify(changed.astype(np.uint8)).status == "ok"


def test_the_gate_can_be_switched_off():
    assert Classifier(gate=False).classify(Image.new("RGB", (50, 50))).status == "ok"
