import io
import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from conftest import SAMPLE, encoded, records, run
from skinedge import Classifier
from skinedge.drawn import lesion, mask
from skinedge_export.evaluation.metrics import dice


@pytest.mark.parametrize(("form", "orientation"), [*(("JPEG", n) for n in range(1, 9)), ("TIFF", 6)])
def test_the_mask_lies_on_the_lesion_of_the_upright_photo(classifier, form, orientation):
    exif, bars = Image.Exif(), (260, 0, 20, 150)
    exif[ExifTags.Base.Orientation] = orientation
    truth = ImageOps.expand(mask().convert("L"), bars)
    truth = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(truth, "PNG", exif=exif))))
    found = classifier.explain(encoded(ImageOps.expand(lesion(), bars), form, exif=exif)).mask
    assert found.size == truth.size and set(np.unique(found)) == {0, 255}
    assert dice(np.asarray(found) > 0, np.asarray(truth) > 0) > 0.85


def test_the_activation_map_is_where_the_lesion_is(classifier):
    photo = lesion().crop((0, 250, 100, 400)).resize((900, 450))
    photo.paste(lesion(1).crop((60, 0, 540, 450)), (420, 0))
    panel = np.asarray(Classifier(gate=False).explain(photo).figure)[200:460, 624:1200, 0]
    assert panel[:, 330:].mean() > panel[:, :230].mean() + 20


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
    manifest = json.loads((bundle_copy / "manifest.json").read_text())
    (bundle_copy / "manifest.json").write_text(json.dumps(manifest | {"segmenter": None}))
    done = run(
        "classify", "-", "--bundle", bundle_copy, "--explain", tmp_path / "why", input=SAMPLE.read_bytes()
    )
    assert "no outlines" in done.stderr
    assert [path.name for path in (tmp_path / "why").iterdir()] == ["stdin.png"]
