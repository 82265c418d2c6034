import copy
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import SAMPLE, run
from skinedge import BundleError, Classifier
from skinedge.bundle import Bundle, shipped

MANIFEST = json.loads((shipped("bundle") / "manifest.json").read_text())


def rewrite(folder, change):
    manifest = copy.deepcopy(MANIFEST)
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("damage", [None, lambda b: b[:1000], lambda b: b[:-9] + b"different"])
def test_a_missing_cut_off_or_altered_file_is_named(bundle_copy, damage):
    path = bundle_copy / "mobilenetv2.tflite"
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert "mobilenetv2.tflite" in run("classify", SAMPLE, "--bundle", bundle_copy, status=2).stderr


def test_a_newer_format_is_refused(bundle_copy):
    rewrite(bundle_copy, lambda manifest: manifest.update(format=99))
    with pytest.raises(BundleError, match=r"format 99.*upgrade"):
        Classifier(bundle_copy)


@pytest.mark.parametrize("name", ["../gate.tflite", "/gate.tflite", "..\\gate.tflite"])
def test_a_file_outside_the_folder_is_refused(bundle_copy, name):
    rewrite(bundle_copy, lambda manifest: manifest["gate"]["files"]["tflite"].update(file=name))
    with pytest.raises(BundleError, match="outside"):
        Bundle(bundle_copy)


def test_members_without_a_threshold_are_refused(bundle_copy):
    rewrite(bundle_copy, lambda manifest: manifest["thresholds"].pop("mobilenetv2"))
    refusal = run("classify", SAMPLE, "--bundle", bundle_copy, "--members", "mobilenetv2", status=2)
    assert "no referral threshold" in refusal.stderr


@pytest.fixture(scope="module")
def scratch_bundle(tmp_path_factory):
    return shutil.copytree(shipped("bundle"), tmp_path_factory.mktemp("manifest") / "bundle")


@given(st.data(), st.sampled_from([None, -1, float("nan"), "text", [], {}, [[]]]))
def test_a_changed_manifest_is_refused_or_still_sound(scratch_bundle, data, value):
    def change(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and data.draw(st.booleans()):
            change(node[key])
        else:
            node[key] = value

    rewrite(scratch_bundle, change)
    try:
        bundle = Bundle(scratch_bundle)
    except BundleError as error:
        assert str(scratch_bundle) in str(error)
    else:
        assert all(0 <= threshold <= 1 for threshold in bundle.modalities[0].thresholds.values())
        assert all(member.outputs == len(bundle.classes) for member in bundle.members)
