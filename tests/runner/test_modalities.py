"""Modalities, thresholds, early exit and lesions, on a bundle whose answers are known."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bundles import THRESHOLDS, editing, swatch, tiny_bundle
from conftest import records, run
from skinedge import Classifier, SkinedgeError
from skinedge.lesion import combine
from skinedge.text import referral

LOGITS = st.integers(-96, 96).map(lambda sixteenths: sixteenths / 16)
VIEWS = st.lists(st.tuples(LOGITS, st.booleans()), min_size=1, max_size=4)


def sigmoid(logit):
    return 1 / (1 + np.exp(-np.array(logit)))


def answer(result):
    return replace(result, timing_ms={}, members=[replace(member, ms=0) for member in result.members])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def tiny(folder):
    return Classifier(folder, "cpu")


@pytest.fixture
def saved(tmp_path):
    def save(name, *arguments, **options):
        Image.fromarray(swatch(*arguments, **options)).save(tmp_path / name)
        return tmp_path / name

    return save


def test_each_modality_has_its_calibration_weights_and_threshold(tiny):
    dermoscopic, clinical = tiny.classify(swatch(-2)), tiny.classify(swatch(-2, clinical=True))
    assert (dermoscopic.modality, dermoscopic.threshold, dermoscopic.refer) == ("dermoscopic", 0.2, False)
    assert (clinical.modality, clinical.threshold, clinical.refer) == ("clinical", 0.1, True)
    assert dermoscopic.malignancy == pytest.approx(sigmoid([-2, -1.5, -2.5]).mean(), abs=1e-4)
    members = sigmoid([-2, -1.75, -2.25])
    assert [member.probabilities["mel"] for member in clinical.members] == pytest.approx(members, abs=1e-4)
    assert clinical.malignancy == pytest.approx(members @ [0.25, 0.5, 0.25], abs=1e-4)


def test_without_the_gate_nothing_is_refused_and_the_modality_is_still_known(folder, tiny):
    picture = swatch(0, clinical=True, dark=True)
    refused, forced = tiny.classify(picture), Classifier(folder, "cpu", gate=False).classify(picture)
    assert (refused.status, refused.reason_code, refused.threshold) == ("unusable", "too_dark", None)
    assert (forced.status, forced.modality, forced.threshold) == ("ok", "clinical", 0.1)
    assert refused.model == forced.model == tiny.bundle.model


def test_a_bundle_of_one_modality_names_it_only_for_what_the_gate_accepts(tmp_path):
    with editing(tiny_bundle(tmp_path)) as manifest:
        manifest.modalities.pop()
    gated, ungated = Classifier(tmp_path, "cpu"), Classifier(tmp_path, "cpu", gate=False)
    results = gated.classify(swatch(0)), gated.classify(swatch(0, dark=True)), ungated.classify(swatch(0))
    assert [result.modality for result in results] == ["dermoscopic", None, None]


def test_the_text_says_that_a_clinical_photo_is_less_sure(folder, saved):
    assert "less sure" in run("classify", saved("a.png", 2, clinical=True), "--bundle", folder).stdout
    assert "less sure" not in run("classify", saved("b.png", 2), "--bundle", folder).stdout


def test_a_threshold_that_is_given_or_assigned_holds_for_both_modalities(folder, saved):
    classifier, pictures = Classifier(folder, "cpu", threshold=0.05), [swatch(-2), swatch(-2, clinical=True)]

    def referrals():
        return [(result.threshold, result.refer) for result in classifier.classify_many(pictures)]

    assert referrals() == [(0.05, True)] * 2
    classifier.threshold = 0.3
    assert referrals() == [(0.3, False)] * 2 and classifier.threshold == 0.3
    classifier.threshold = None
    assert referrals() == [(0.2, False), (0.1, True)]
    (record,) = records(
        run("classify", saved("a.png", -5), "--bundle", folder, "--threshold", 0, "--format", "json")
    )
    assert (record["threshold"], record["refer"]) == (0, True)


@pytest.mark.parametrize("threshold", ["25", "-0.1", "nan"])
def test_a_threshold_outside_0_to_1_is_refused(folder, threshold):
    assert (
        "from 0 to 1"
        in run("classify", "a.png", "--bundle", folder, "--threshold", threshold, status=2).stderr
    )


@pytest.mark.parametrize(
    ("malignancy", "threshold", "label", "words"),
    [
        (0.26, 0.1248, "nv", "malignancy 26%, above the threshold of 12%"),
        (0.1213, 0.1248, "nv", "malignancy 12.1%, under 12.5%"),
        (0.12484, 0.1248, "nv", "malignancy 12.484%, above the threshold of 12.480%"),
        (0.25, 0.25, "nv", "at the threshold"),
        (0.008, 0.002, "nv", "malignancy 0.8%, above the threshold of 0.2%"),
        (0.4, 0.5, "mel", "the label is malignant (malignancy 40%, under the threshold of 50%)"),
    ],
)
def test_the_text_makes_clear_whether_malignancy_or_threshold_is_higher(
    tiny, malignancy, threshold, label, words
):
    refer = malignancy >= threshold or label == "mel"
    result = replace(
        tiny.classify(swatch(0)), malignancy=malignancy, threshold=threshold, label=label, refer=refer
    )
    assert words in referral(result, tiny.bundle)


def test_csv_keeps_its_columns_aligned_with_the_new_ones_last(folder, tiny, saved):
    paths = (
        saved("sure.png", -5),
        saved("torn.png", 0, clinical=True),
        saved("dark.png", 0, dark=True),
        "gone",
    )
    text = run("classify", *paths, "--bundle", folder, "--early-exit", "--format", "csv", status=1).stdout
    header, *rows = csv.reader(io.StringIO(text))
    assert header[-6:] == ["centre_ms", "explanation", "modality", "reason_code", "threshold", "model"]
    assert {len(row) for row in rows} == {len(header)} and {row[-1] for row in rows} == {tiny.bundle.model}
    assert [(bool(row[-6]), *row[-4:-1]) for row in rows] == [
        (False, "dermoscopic", "", "0.2"),
        (True, "clinical", "", "0.1"),
        (False, "dermoscopic", "too_dark", ""),
        (False, "", "unreadable", ""),
    ]


def members_run(classifier, logits, **options):
    return [len(classifier.classify(swatch(logit, **options)).members) for logit in logits]


def test_early_exit_skips_the_others_only_where_its_rule_is_met(folder, tiny):
    quick = Classifier(folder, "cpu", early_exit=True)
    logits = -5, -2, -0.625, -0.125, 1, 4
    assert members_run(quick, logits) == [1, 3, 1, 3, 3, 1]
    assert members_run(quick, logits, clinical=True) == members_run(tiny, logits) == [3] * 6
    sure = quick.classify(swatch(-5))
    assert (sure.votes, sure.threshold, sure.refer) == ({"nv": 1}, 0.2, False)
    assert sure.probabilities == sure.members[0].probabilities and "second" not in sure.timing_ms
    assert answer(quick.classify(swatch(-2))) == answer(tiny.classify(swatch(-2)))
    assert quick.classify(swatch(-5, dark=True)).status == "unusable"


@pytest.mark.parametrize("threshold", [0.007, 0.0499, 0.2, 0.352, 0.9])
def test_early_exit_keeps_every_referral_under_another_threshold(folder, threshold):
    """At -5 and -0.625 the first member alone lies just under 0.007 and 0.352, and the ensemble over."""
    full, quick = (
        Classifier(folder, "cpu", threshold=threshold, early_exit=early) for early in (False, True)
    )
    pictures = [swatch(logit) for logit in (-5, -3, -0.625, 4)]
    assert [r.refer for r in quick.classify_many(pictures)] == [r.refer for r in full.classify_many(pictures)]
    assert members_run(quick, [4]) == [1]


@pytest.mark.parametrize(("option", "count"), [(("--vote", "soft"), 3), (("--members", "second,centre"), 2)])
def test_early_exit_is_off_for_what_it_was_not_fitted_to_and_says_so(folder, saved, option, count):
    done = run(
        "classify", saved("a.png", -5), "--bundle", folder, "--early-exit", *option, "--format", "json"
    )
    assert len(records(done)[0]["members"]) == count and "Every member runs" in done.stderr


def test_bench_times_the_members_that_early_exit_runs(folder, saved):
    options = "--bundle", folder, "--early-exit", "--runs", 2, "--format", "json"
    stages = records(run("bench", saved("a.png", -5), *options))[0]["configurations"][0]["stages"]
    assert [stage["name"] for stage in stages] == ["decode", "first", "gate", "total"]


@pytest.mark.parametrize("early_exit", [False, True])
@given(views=VIEWS)
def test_a_lesion_is_referred_if_any_view_is_and_its_record_adds_up(tiny, early_exit, views):
    tiny.early_exit = early_exit
    try:
        results = [tiny.classify(swatch(*view)) for view in views]
    finally:
        tiny.early_exit = False
    lesion, backwards = combine(results, tiny.bundle), combine(results[::-1], tiny.bundle)
    assert lesion.refer == any(result.refer for result in results)
    assert lesion.refer == (lesion.malignancy >= lesion.threshold or lesion.label == "mel")
    assert lesion.malignancy == pytest.approx(lesion.probabilities["mel"], abs=1e-5)
    assert backwards.malignancy == pytest.approx(lesion.malignancy, abs=1e-5)
    assert min(THRESHOLDS.values()) <= lesion.threshold <= max(THRESHOLDS.values())


def test_each_modality_weighs_the_same_however_many_views_it_has(tiny):
    dermoscopy, photo = swatch(3), swatch(-1, clinical=True)
    lesion = tiny.classify_lesion([photo, photo, photo, dermoscopy])
    mean = (tiny.classify(dermoscopy).malignancy + tiny.classify(photo).malignancy) / 2
    assert (lesion.malignancy, lesion.threshold) == pytest.approx((mean, 0.15), abs=1e-5)
    assert (lesion.modality, tiny.classify_lesion([photo, photo]).modality) == ("dermoscopic", "clinical")


def test_reassuring_views_do_not_cancel_a_referral(tiny):
    lesion = tiny.classify_lesion([swatch(-6), swatch(-1), swatch(-6)])
    assert lesion.refer and answer(lesion) == answer(tiny.classify(swatch(-1)))


def test_unusable_views_are_passed_over_unless_all_are(tiny):
    good, dark = swatch(-4), swatch(4, dark=True)
    assert answer(tiny.classify_lesion([dark, b"no picture", good])) == answer(tiny.classify(good))
    assert tiny.classify_lesion([b"no picture", dark]).reason_code == "too_dark"
    assert tiny.classify_lesion(b"no picture").status == "error"
    with pytest.raises(SkinedgeError, match="one picture or more"):
        tiny.classify_lesion([])


def test_the_command_prints_one_record_and_names_the_views_that_it_passed_over(folder, saved, tmp_path):
    one, dark = saved("a.png", -4), saved("dark.png", 0, dark=True)
    saved("b.png", 3, clinical=True)
    options = "--lesion", "--bundle", folder
    done = run("classify", tmp_path, *options, "--format", "json")
    (record,), (single,) = records(done), records(run("classify", one, *options[1:], "--format", "json"))
    assert record.keys() == single.keys() and record["refer"] and not single["refer"]
    assert "dark.png" in done.stderr
    assert "One lesion, from 2 of 3 pictures" in run("classify", tmp_path, *options).stdout
    assert "gone.png" in run("classify", one, "gone.png", *options, status=1).stderr
    run("classify", dark, *options, status=1)


def test_a_clinical_photo_gets_a_figure_and_no_outline(tiny):
    clinical, dermoscopic = tiny.explain(swatch(2, clinical=True)), tiny.explain(swatch(2))
    assert clinical.figure is not None and clinical.mask is None
    assert dermoscopic.mask.getextrema() == (255, 255)


def test_the_map_of_a_member_that_sees_a_crop_covers_that_crop_only(folder):
    figure = Classifier(folder, "cpu", members=["centre"]).explain(swatch(4)).figure
    row = np.asarray(figure).astype(int)[316, 624:1200]
    bright = np.flatnonzero(row[:, 0] - row[:, 2] > 50)
    assert (bright[0], bright[-1], len(bright)) == pytest.approx((144, 431, 288), abs=4)
