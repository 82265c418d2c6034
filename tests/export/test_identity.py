import hashlib
import random

import numpy as np
import pytest
from folders import lay_out, noise, refusal, shown
from PIL import Image, ImageDraw

from conftest import encoded, records, run
from skinedge import SkinedgeError
from skinedge.drawn import lesion
from skinedge_export.data import perceptual
from skinedge_export.data.dataset import DataOptions, Findings, Sample, read_datasets
from skinedge_export.data.seen import Seen

UUID = "0f0f0f0f-1111-2222-3333-444444444444"


def read(folder, files, labels=None):
    return read_datasets([lay_out(folder, files)], DataOptions(labels), Findings())


@pytest.mark.parametrize(
    "copy",
    [
        "{0}_jpg.rf.{1:032x}",
        "mel_original_{0}.jpg_" + UUID[:-1] + "{1}",
        "{0}.jpg.5u{1}k.ingestion-7c",
        "{0}_aug{1}",
        "{0}-rot{1}0_flipped",
        "aug_{1}_{0}",
    ],
)
def test_copies_are_known_by_the_name_within_their_name(tmp_path, copy):
    groups = [[f"mel/{copy.format(name, n)}.jpg" for n in range(3)] for name in ("lesion1", "lesion12")]
    groups += [[f"nv/{copy.format('lesion1', 7)}.jpg"]]
    assert shown(tmp_path, [name for group in groups for name in group]).groups() == sorted(groups)


def test_a_name_that_holds_another_is_its_copy_but_a_series_is_not(tmp_path):
    together = [
        ["mel/IMG_0012.jpg", "mel/IMG_0012_0_4711.jpg"],
        ["nv/x_ISIC_0000001.jpg", "nv/y-isic_0000001.jpg"],
    ]
    apart = [
        "mel/IMG_00123",
        "mel/mole",
        "mel/mole (1)",
        "mel/mole (2)",
        "nv/aug_0_11",
        "nv/aug_0_12",
        "nv/1",
        "nv/a_1",
    ]
    groups = together + [[f"{name}.jpg"] for name in apart]
    assert shown(tmp_path, [name for group in groups for name in group]).groups() == sorted(groups)


def test_copies_without_a_name_are_known_by_their_looks(tmp_path):
    files = {}
    for seed, turn in enumerate([*Image.Transpose] * 2):
        picture, label = lesion(seed, size=(300, 225)), ("mel", "nv")[seed % 2]
        files[f"{label}/{seed:02}.jpg"] = encoded(picture, quality=92)
        files[f"{label}/{seed + 50}.jpg"] = encoded(picture.transpose(turn).resize((224, 224)), quality=70)
    found = shown(tmp_path, files)
    assert found.groups() == sorted(map(list, zip(list(files)[::2], list(files)[1::2], strict=True)))


def test_small_spots_on_plain_skin_are_different_pictures(tmp_path):
    files = {}
    for seed in range(8):
        skin = Image.blend(Image.new("RGB", (240, 180), "tan"), noise(seed).resize((240, 180)), 0.03)
        ImageDraw.Draw(skin).ellipse((114, 87, 130, 103), "black")
        files[f"{('mel', 'nv')[seed % 2]}/{seed}.png"] = skin
    assert len(shown(tmp_path, files).groups()) == 8


def test_a_turned_copy_under_another_label_is_a_conflict_and_plain_pictures_are_no_copies(tmp_path):
    files = {"mel/a.png": noise(1), "nv/b.png": noise(1).transpose(Image.Transpose.ROTATE_90)}
    plain = {"mel/c.png": Image.new("RGB", (40, 40), "red"), "nv/d.png": Image.new("RGB", (40, 40), "pink")}
    found = shown(tmp_path, files | plain)
    assert found.groups() == [[name] for name in plain] and "conflicting labels" in found.said


def test_the_search_finds_near_hashes_among_many_and_no_others():
    rng = np.random.default_rng(0)
    bits = rng.random((3000, 8 * perceptual.BYTES)) < 0.5
    near = bits[:200] ^ (rng.random((200, bits.shape[1])) < 0.05)
    known, asked = ([row.tobytes() for row in np.packbits(rows, axis=1)] for rows in (bits, near))
    assert perceptual.matches(asked, known) == {(n, n) for n in range(200)}


def test_copies_in_two_parts_never_stay_there(tmp_path):
    files = {
        f"{part}/{label}/{part}{n}.jpg": "" for part in ("train", "test") for label in "AB" for n in "123"
    }
    files = {name.replace("A", "mel").replace("B", "nv"): "" for name in files}
    copies = ["train/mel/x1_jpg.rf.01.jpg", "test/mel/x1_jpg.rf.02.jpg"]
    found = shown(tmp_path, files | dict.fromkeys(copies, ""))
    assert found[copies[0]]["part"] == found[copies[1]]["part"] and "Split again" in found.said
    rows = "".join(f"{name},{name.split('/')[0]}\n" for name in [*files, *copies])
    given = lay_out(tmp_path.with_name("given"), {"split.csv": f"path,split\n{rows}"}) / "split.csv"
    assert shown(tmp_path, {}, "--split", given).keys() == {*files, copies[0]}
    assert "leaks" in refusal(tmp_path, {"test/nv/again.jpg": "train/nv/train1.jpg"})


def test_ids_hold_within_a_table_that_several_folders_share_and_not_between_data_sets(tmp_path):
    def groups(*arguments):
        found = records(run("dataset", tmp_path / "one", tmp_path / "two", *arguments, "--format", "json"))
        return len({record["group"] for record in found})

    table = "image,lesion_id,dx\na,1,mel\nb,2,nv\nc,1,mel\nd,2,nv"
    lay_out(tmp_path, {"one/a.jpg": "", "one/b.jpg": "", "two/c.jpg": "", "two/d.jpg": "", "t.csv": table})
    assert groups("--labels", tmp_path / "t.csv") == 2
    lay_out(tmp_path, {"one/t.csv": table, "two/t.csv": table})
    assert groups() == 4
    lay_out(tmp_path, dict.fromkeys(["one/t.csv", "two/t.csv"], table.replace(",1,", ",HAM_0000001,")))
    assert groups() == 3


def test_each_patient_may_have_a_lesion_1(tmp_path):
    table = "image,patient,lesion,dx\na,P,1,nv\nb,P,1,nv\nc,P,2,nv\nd,Q,1,nv\ne,,2,nv"
    a, b, c, d, e = read(tmp_path, {f"{name}.jpg": "" for name in "abcde"} | {"t.csv": table})
    assert a.lesion == b.lesion and len({a.lesion, c.lesion, d.lesion}) == 3 and c.lesion == e.lesion
    assert a.group == b.group == c.group == e.group != d.group


def clinic(folder, pictures, patient="{}"):
    """`pictures` maps each name to its patient's number and to what it shows."""
    rows = "".join(f"{name},{patient.format(number)},nv\n" for name, (number, _) in pictures.items())
    files = {f"{name}.png": content for name, (_, content) in pictures.items()}
    return read(folder, files | {"t.csv": f"image,patient_id,dx\n{rows}"})


def reread(seen):
    return Seen.parse(seen.text().encode())


def test_a_model_knows_its_pictures_and_its_own_patients_but_not_another_clinics(tmp_path):
    seen = reread(Seen().plus(clinic(tmp_path / "a", {"p": (1, "p"), "q": (2, "q")})))
    assert seen.find(clinic(tmp_path / "b", {"p": (1, "other"), "q": (2, "another")})) == [None, None]
    later = {"r": (2, "r"), "s": (3, "s")}
    assert seen.find(clinic(tmp_path / "a", later)) == ["its lesion or patient", None]
    moved = {"p": (1, noise("p").transpose(Image.Transpose.ROTATE_90))} | later
    assert seen.find(clinic(tmp_path / "c", moved)) == ["the picture", "its lesion or patient", None]
    borrowed = {"p": (9, "p")} | later
    assert seen.find(clinic(tmp_path / "d", borrowed)) == ["the picture", None, None]


def test_public_ids_hold_everywhere(tmp_path):
    seen = reread(Seen().plus(clinic(tmp_path / "a", {"ISIC_0000001": (1, "p")}, "IP_000000{}")))
    new = {"ISIC_0000001_jpg.rf.0a": (2, "bent"), "x": (1, "x"), "y": (3, "y")}
    assert seen.find(clinic(tmp_path / "b", new, "IP_000000{}")) == [
        "the picture",
        "its lesion or patient",
        None,
    ]


def test_a_new_run_may_validate_on_what_was_only_validated_on(tmp_path):
    trained, validated, new = ([one] for one in read(tmp_path, ["nv/a.jpg", "nv/b.jpg", "nv/c.jpg"]))
    seen = reread(reread(Seen().plus(trained, validated)).plus())
    seen.check({"train": trained, "validation": validated, "test": new}, "run")
    for part, samples in ("validation", trained), ("test", trained), ("test", validated):
        with pytest.raises(SkinedgeError, match=f"has seen 1 of the {part} pictures"):
            seen.check({part: samples}, "run")
    with pytest.raises(SkinedgeError, match="validation pictures"):
        reread(seen.plus(validated)).check({"validation": validated}, "run")


def test_format_2_is_read_and_inherited(tmp_path):
    samples = clinic(tmp_path / "a", {"p": (1, "p"), "q": (2, "q"), "r": (3, "r")})
    keys = [f"file {samples[0].digest}", "patient 1", "patient 2"]
    old = Seen.parse("".join(hashlib.sha256(key.encode()).hexdigest()[:12] + "\r\n" for key in keys).encode())
    for seen in old, reread(old.plus()):
        assert seen.find(samples, ["trained"]) == ["the picture", "its lesion or patient", None]
        assert seen.find(clinic(tmp_path / "b", {"x": (1, "x")})) == [None]
    with pytest.raises(SkinedgeError, match="damaged"):
        Seen.parse(b"skinedge seen 4\n")


def test_the_record_of_21000_pictures_is_small():
    rng = random.Random(0)
    samples = [
        Sample(
            f"isic_{n:07}",
            None,
            "nv",
            {"lesion": f"ham_{n:07}"},
            str(n),
            hash=rng.randbytes(perceptual.BYTES),
        )
        for n in range(21_000)
    ]
    assert len(Seen().plus(samples).text()) < 1_300_000
