import io
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from bundles import editing
from conftest import SAMPLE, encoded, records, run
from skinedge import Classifier
from skinedge.drawn import lesion, mask


@pytest.mark.parametrize(("form", "orientation"), [*(("JPEG", n) for n in range(1, 9)), ("TIFF", 6)])
def test_the_mask_lies_on_the_lesion_of_the_upright_photo(classifier, form, orientation):
    exif, bars = Image.Exif(), (260, 0, 20, 150)
    exif[ExifTags.Base.Orientation] = orientation

    def as_viewed(image):
        file = encoded(ImageOps.expand(image.convert("L"), bars), "PNG", exif=exif)
        return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file)))) > 0

    found = classifier.explain(encoded(ImageOps.expand(lesion(), bars), form, exif=exif)).mask
    assert set(np.unique(found)) == {0, 255}
    # The drawn mask leaves out the lesion's fading rim, which the outline takes in.
    inside, core = np.asarray(found) > 0, as_viewed(mask())
    assert inside[core].mean() > 0.99 and inside.sum() < 1.5 * core.sum()
    plain = as_viewed(classifier.explain(lesion()).mask)
    assert 2 * (inside & plain).sum() / (inside.sum() + plain.sum()) > 0.95


def test_the_activation_map_is_where_the_lesion_is():
    photo = lesion().crop((0, 250, 100, 400)).resize((900, 450))
    photo.paste(lesion(1).crop((60, 0, 540, 450)), (420, 0))
    panel = np.asarray(Classifier(gate=False).explain(photo).figure).astype(int)[200:460, 624:1200]
    warmth = panel[..., 0] - panel[..., 2]  # The grey photo beneath cancels.
    assert warmth[:, 330:].mean() > warmth[:, :230].mean() + 20


def test_the_command_writes_both_files_without_the_photos_metadata(classifier, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "secret"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret"
    lesion().save(tmp_path / "a.jpg", exif=exif, comment="secret")
    lesion().convert("L").save(tmp_path / "grey.jpg")
    out = tmp_path / "why"
    for _ in range(2):  # The second time, the folder that is walked holds explanations.
        good, refused = records(run("classify", tmp_path, "--explain", out, "--format", "json", status=1))
    assert (good["explanation"], refused["explanation"]) == (str(out / "a.png"), None)
    assert good["probabilities"] == classifier.classify(tmp_path / "a.jpg").probabilities
    assert len(list(classifier.classify_many([tmp_path]))) == 2
    assert sorted(path.name for path in out.iterdir()) == ["a.mask.png", "a.png"]
    for path in out.iterdir():
        assert b"secret" not in path.read_bytes() and list(Image.open(path).info) == ["skinedge"]


def test_no_input_and_no_other_photos_explanation_is_written_over(tmp_path):
    (tmp_path / "b").mkdir()
    lesion().save(tmp_path / "x.png")
    before = (tmp_path / "x.png").read_bytes()
    inputs = [
        tmp_path / "x.png",
        shutil.copy(SAMPLE, tmp_path / "x.jpg"),
        shutil.copy(SAMPLE, tmp_path / "b/x.jpg"),
    ]
    first = records(run("classify", *inputs[:2], "--explain", tmp_path, "--format", "json"))
    later = records(run("classify", inputs[2], "--explain", tmp_path, "--format", "json"))
    assert [r["explanation"] for r in first + later] == [str(tmp_path / f"x-{n}.png") for n in (2, 3, 4)]
    assert (tmp_path / "x.png").read_bytes() == before


def test_the_segmenter_waits_until_it_is_needed(bundle_copy):
    path = bundle_copy / "segmenter.tflite"
    path.write_bytes(path.read_bytes()[::-1])
    run("classify", SAMPLE, "--bundle", bundle_copy)
    failure = run("classify", SAMPLE, "--bundle", bundle_copy, "--explain", bundle_copy / "why", status=2)
    assert "segmenter.tflite is altered" in failure.stderr


def test_without_a_segmenter_there_is_a_figure_and_no_mask(bundle_copy, tmp_path):
    with editing(bundle_copy) as manifest:
        manifest.segmenter = None
    done = run(
        "classify", "-", "--bundle", bundle_copy, "--explain", tmp_path / "why", input=SAMPLE.read_bytes()
    )
    assert "no outlines" in done.stderr
    assert [path.name for path in (tmp_path / "why").iterdir()] == ["stdin.png"]
