import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bundles import editing, swatch, tiny_bundle
from conftest import ROOT, SAMPLE, records, run
from skinedge import BundleError, Classifier, manifest
from skinedge.bundle import Bundle


@pytest.fixture
def folder(tmp_path):
    return tiny_bundle(tmp_path / "bundle")


def rewrite(folder, change, checksum=True):
    """As another program might write it, past the checks of `encode`."""
    values = json.loads((folder / "manifest.json").read_text())
    change(values)
    if checksum:
        values["checksum"] = manifest._checksum(values)
    (folder / "manifest.json").write_text(json.dumps(values))


@pytest.mark.parametrize("damage", [None, lambda b: b[:100], lambda b: b[:-9] + b"different"])
def test_a_missing_cut_off_or_altered_file_is_named(folder, damage):
    path = folder / "second.tflite"
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert "second.tflite" in run("classify", SAMPLE, "--bundle", folder, status=2).stderr


@pytest.mark.parametrize(("number", "advice"), [(99, "upgrade"), (1, "export it again")])
def test_another_format_is_refused(folder, number, advice):
    rewrite(folder, lambda values: values.update(format=number), checksum=False)
    with pytest.raises(BundleError, match=rf"format {number}.*{advice}"):
        Classifier(folder)


@pytest.mark.parametrize("name", ["../gate.tflite", "/gate.tflite", "..\\gate.tflite"])
def test_a_file_outside_the_folder_is_refused(folder, name):
    rewrite(folder, lambda values: values["gate"]["files"]["tflite"].update(file=name))
    with pytest.raises(BundleError, match="outside"):
        Bundle(folder)


def test_members_without_a_threshold_are_refused_unless_one_is_given(folder):
    with editing(folder) as edited:
        del edited.modalities[1].thresholds["second"]
    refusal = run("classify", SAMPLE, "--bundle", folder, "--members", "second", status=2)
    assert "no referral threshold" in refusal.stderr
    assert Classifier(folder, "cpu", members=["second"], threshold=0.3).classify(swatch(0)).refer


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('second": 0.2', 'second": 0.7'),
        ("CC0-1.0", "MIT"),
        ('"checksum"', '"was"'),
        ('"format": 3', '"format": 2'),
    ],
)
def test_a_manifest_that_was_edited_is_refused(folder, old, new):
    path = folder / "manifest.json"
    path.write_text(path.read_text().replace(old, new, 1))
    for command in (["info"], ["classify", SAMPLE]):
        assert "manifest.json is damaged" in run(*command, "--bundle", folder, status=2).stderr


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, separators=",:").encode(),
        lambda text: text.replace(": 1.0,", ": 1,").replace(": 0.2,", ": 2e-1,").encode(),
    ],
)
def test_a_manifest_that_was_only_reformatted_is_the_same(folder, resave):
    path, before = folder / "manifest.json", Bundle(folder).manifest
    content = path.read_bytes()
    path.write_bytes(resave(content.decode()))
    assert path.read_bytes() != content and Bundle(folder).manifest == before


@pytest.mark.parametrize(
    ("change", "same"),
    [
        (lambda edited: edited.modalities[1].thresholds.update(first=0.11), False),
        (lambda edited: edited.modalities[0].weights.update(first=0.9), False),
        (lambda edited: setattr(edited.members[1].files["tflite"], "sha256", "0" * 64), False),
        (lambda edited: setattr(edited, "quality", manifest.Quality(test_pictures=3)), True),
    ],
)
def test_the_models_id_follows_what_decides_an_answer(folder, change, same):
    before = Bundle(folder).model
    with editing(folder) as edited:
        change(edited)
    assert (Bundle(folder).model == before) == same


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tiny_bundle(tmp_path_factory.mktemp("manifest"))
    return folder, (folder / "manifest.json").read_text()


@given(st.data(), st.sampled_from([None, -1, 0, float("nan"), "text", [], {}, [[]]]))
def test_a_wrong_value_under_a_right_checksum_is_refused_or_harmless(scratch, data, value):
    def change(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3)):
            change(node[key])
        else:
            node[key] = value

    folder, original = scratch
    (folder / "manifest.json").write_text(original)
    rewrite(folder, change)
    try:
        result = Classifier(folder, "cpu", 1, early_exit=True).classify(swatch(1, clinical=True))
    except BundleError as error:
        assert str(folder) in str(error)
    else:
        assert 0 <= result.threshold <= 1 and sum(result.probabilities.values()) == pytest.approx(1, abs=1e-4)


def test_info_shows_the_id_licence_modalities_and_figures_by_source(folder):
    with editing(folder) as edited:
        sources = {"a clinic": manifest.Figures(test_pictures=40, balanced_accuracy=0.75, sensitivity=0.9)}
        edited.quality = manifest.Quality(test_pictures=1200, balanced_accuracy=0.8, sources=sources)
    lines = [" ".join(line.split()) for line in run("info", "--bundle", folder).stdout.splitlines()]
    assert lines[0].endswith("(format 3, float32, checksums right)")
    assert {
        f"Model {Bundle(folder).model}",
        "Licence CC0-1.0",
        "dermoscopic refers from a malignancy of 0.200 early exit fitted",
        "clinical refers from a malignancy of 0.100 no early exit",
        "all 1,200 0.800",
        "a clinic 40 0.750 0.900",
    } <= set(lines)
    (record,) = records(run("info", "--bundle", folder, "--format", "json"))
    assert record["manifest"] == json.loads((folder / "manifest.json").read_text())


def test_format_2_is_migrated_and_info_says_that_its_manifest_has_no_checksum(tmp_path):
    with tarfile.open(ROOT / "tests" / "stored" / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, bundle = json.loads((tmp_path / "bundle/manifest.json").read_text()), Bundle(tmp_path / "bundle")
    (modality,) = bundle.modalities
    assert (modality.name, modality.thresholds) == (None, old["thresholds"]) and bundle.model
    assert list(bundle.voters().weights) == [member["weight"] for member in old["members"]]
    codes = dict(zip(bundle.reason_codes, bundle.refusals, strict=True))
    assert "blurred" in codes["blurred"] and "dermatoscope" in codes["wrong_modality"]
    assert "none for the manifest" in run("info", "--bundle", bundle.folder).stdout
