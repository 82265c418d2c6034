"""`skinedge evaluate` on a bundle whose answers can be worked out by hand."""

import csv
import datetime
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from PIL import Image

from bundles import editing, swatch, tiny_bundle
from conftest import records, run
from skinedge import Classifier, Result
from skinedge.bundle import Bundle
from skinedge.errors import SkinedgeError
from skinedge.manifest import file_entry
from skinedge_export.data.dataset import DataOptions, Findings, for_evaluation
from skinedge_export.data.seen import Seen
from skinedge_export.evaluation.cases import classified
from skinedge_export.evaluation.evaluate import evaluate, rank
from skinedge_export.evaluation.summary import quality

# A malignancy of 0.13 is under the dermoscopic threshold, and over the clinical one.
CLINIC = [
    ("mel", swatch(4), {"lesion_id": "a", "image_type": "dermoscopic", "taken_by": "Nurse", "age": 45}),
    ("mel", swatch(-2), {"lesion_id": "b", "image_type": "dermoscopic", "taken_by": "nurse", "age": 50}),
    ("mel", swatch(-2, clinical=True), {"lesion_id": "b", "image_type": "clinical", "taken_by": "doctor"}),
    ("mel", swatch(4, dark=True), {"lesion_id": "c", "image_type": "dermoscopic", "taken_by": "doctor"}),
    ("bcc", swatch(3), {"lesion_id": "d", "image_type": "clinical", "taken_by": "doctor", "age": 85}),
    ("nv", swatch(-5), {"lesion_id": "e", "image_type": "dermoscopic", "taken_by": "=1+1"}),
    ("nv", swatch(-6), {"lesion_id": "f", "image_type": "dermoscopic", "taken_by": "<script>"}),
    ("nv", swatch(-1), {"lesion_id": "g", "image_type": "dermoscopic"}),
    ("lump", swatch(5), {"lesion_id": "h", "image_type": "dermoscopic"}),
]


def write(folder, pictures):
    folder.mkdir(parents=True)
    rows = []
    for index, (label, pixels, columns) in enumerate(pictures):
        name = f"{folder.name}-{index}.png"
        Image.fromarray(pixels[:, index + len(folder.name) :]).save(folder / name)
        rows.append({"image_id": name, "label": label, **columns})
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(rows)
    return folder


def model(folder, classes=None, malignant=None, threshold=None):
    with editing(tiny_bundle(folder)) as manifest:
        (folder / "seen.txt").write_text(Seen().text())
        manifest.records["seen.txt"] = file_entry("seen.txt", (folder / "seen.txt").read_bytes())
        if classes:
            manifest.classes, manifest.malignant, manifest.names = classes, malignant, {c: c for c in classes}
        for modality in manifest.modalities if threshold is not None else ():
            modality.thresholds = dict.fromkeys(modality.thresholds, threshold)
    return folder


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return model(tmp_path_factory.mktemp("private") / "tiny")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    return write(tmp_path_factory.mktemp("private") / "clinic", CLINIC)


@pytest.fixture(scope="module")
def summary(clinic, bundle):
    return evaluate(clinic, bundle, prevalence=0.1, by=["taken_by", "age", "source", "modality"])


def values(figures, *keys):
    return pytest.approx([figures[key]["value"] for key in keys], abs=1e-5)


def test_referrals_are_counted_by_picture_under_each_modalitys_threshold(summary):
    overall = summary["overall"]
    assert summary["thresholds"] == {"dermoscopic": 0.2, "clinical": 0.1}
    assert overall["counts"]["malignant"] == {"referred": 3, "not_referred": 1, "refused": 1}
    assert overall["counts"]["benign"] == {"referred": 1, "not_referred": 2, "refused": 0}
    assert values(overall, "referral_sensitivity", "melanoma_sensitivity") == [3 / 4, 2 / 3]
    assert values(overall, "melanoma_recall", "balanced_accuracy") == [1 / 3, 2 / 3]
    assert values(overall, "accepted", "right_modality", "malignancy_auc") == [7 / 8, 6 / 7, 10 / 12]
    for rule in summary["votes"].values():
        assert values(rule, "referral_sensitivity", "referral_specificity") == [3 / 4, 2 / 3]
    assert summary["refusals_by_class"]["mel"]["reasons"] == {"too_dark": 1}


def test_a_lesion_is_referred_if_one_of_its_views_is(summary):
    lesions = summary["overall"]["by_lesion"]
    assert lesions["lesions"] == 7
    assert lesions["counts"]["malignant"] == {"referred": 3, "not_referred": 0, "refused": 1}
    dermoscopy_alone = summary["subgroups"]["source,modality"]["clinic, dermoscopic"]["by_lesion"]
    assert dermoscopy_alone["counts"]["malignant"]["not_referred"] == 1


def test_an_unknown_class_is_left_out_until_it_is_declared(summary, clinic, bundle):
    assert any("referral figures" in line and "class lump" in line for line in summary["findings"])
    for declared, kind in ((["mel", "bcc", "lump"], "malignant"), (["mel", "bcc"], "benign")):
        counts = evaluate(clinic, bundle, malignant=declared)["overall"]["counts"]
        assert counts[kind]["referred"] == summary["overall"]["counts"][kind]["referred"] + 1


def test_a_model_that_was_never_told_what_is_malignant_makes_nothing_benign(clinic, tmp_path):
    summary = evaluate(clinic, model(tmp_path / "untold", ["lump", "nv", "vasc"], []))
    assert sum(summary["overall"]["counts"]["benign"].values()) == 3
    assert summary["votes"]["max"]["classes"]["lump"]["recall"]["value"] == 1


def test_for_a_binary_model_every_known_class_is_benign_or_malignant(clinic):
    binary = SimpleNamespace(
        bundle=SimpleNamespace(classes=["benign", "malignant"], malignant=["malignant"]),
        classify_many=lambda paths: (Result(str(path), "ok") for path in paths),
    )
    cases = classified(for_evaluation([clinic], DataOptions()).samples, binary, Findings())
    assert {case.sample.label: case.truth for case in cases} == {"mel": 1, "bcc": 1, "nv": 0, "lump": -1}


def test_predictive_values_are_of_the_data_and_of_the_given_prevalence(summary):
    counted, given = summary["predictive_values"]
    assert values(counted, "ppv", "npv") == [3 / 4, 2 / 3]
    assert values(given, "ppv", "npv") == [0.075 / (0.075 + 0.3), 0.6 / (0.6 + 0.025)]


def test_an_operating_point_is_what_that_threshold_gives(summary, clinic, bundle):
    points = {point["threshold"]: point for point in summary["operating_points"]["dermoscopic"]}
    assert [(points[t]["missed"], points[t]["in_use"]) for t in (0.1, 0.2)] == [(0, False), (1, True)]
    with Classifier(bundle, threshold=0.1) as classifier:
        lowered = evaluate(clinic, classifier)
    (applied,) = (point for point in lowered["operating_points"]["dermoscopic"] if point["in_use"])
    assert applied["referral_sensitivity"] == points[0.1]["referral_sensitivity"]
    assert lowered["members"]["first"]["referral_sensitivity"]["value"] == 1


def test_subgroups_are_of_any_column_in_any_case(summary):
    sizes = {
        name: {k.lower(): v["pictures"] for k, v in own.items()} for name, own in summary["subgroups"].items()
    }
    assert sizes["taken_by"] == {"<script>": 1, "=1+1": 1, "doctor": 3, "nurse": 2}
    assert sizes["age"] == {"40-59": 2, "80+": 1}


@pytest.mark.parametrize(
    ("classes", "labels", "balanced_accuracy", "said"),
    [
        (["scc", "nv", "akiec"], ["akiec", "nv"], 1, "The model's scc"),
        (["scc", "nv", "akiec"], ["akiec", "nv", "scc"], 2 / 3, None),
        (["akiec", "nv", "vasc"], ["scc", "nv"], 1, "The data's scc"),
    ],
)
def test_scc_counts_as_akiec_where_one_side_lacks_it(tmp_path, classes, labels, balanced_accuracy, said):
    data = write(tmp_path / "data", [(label, swatch(-5 if label == "nv" else 5), {}) for label in labels])
    summary = evaluate(data, model(tmp_path / "model", classes, list({"scc", "akiec"} & {*classes})))
    for figures in (summary["overall"], *summary["votes"].values(), *summary["members"].values()):
        assert values(figures, "balanced_accuracy") == [balanced_accuracy]
    assert [said in line for line in summary["findings"]] == [True] * bool(said)


def test_scc_is_merged_only_in_the_source_that_lacks_it(tmp_path):
    folders = [
        write(tmp_path / name, [(label, swatch(logit), {}) for label in labels])
        for name, logit, labels in (("ham", 4, ["akiec"]), ("milk", 5, ["akiec", "scc"]))
    ]
    sources = evaluate(folders, model(tmp_path / "m", ["scc", "nv", "akiec"], ["scc", "akiec"]))["subgroups"]
    assert {name: own["accuracy"]["value"] for name, own in sources["source"].items()} == {
        "ham": 1,
        "milk": 0.5,
    }


def test_with_a_split_only_the_test_part_counts(clinic, bundle, tmp_path):
    parts = ["test", "train", "train", "val", "train", "test", "train", "train", "train"]
    (tmp_path / "split.csv").write_text(
        "image_id,split\n" + "".join(f"clinic-{i},{p}\n" for i, p in enumerate(parts))
    )
    options = ["--bundle", bundle, "--split", tmp_path / "split.csv", "--format", "json"]
    (summary,) = records(run("evaluate", clinic, *options))
    assert summary["pictures"] == 2 and summary["overall"]["accuracy"]["value"] == 1


def test_the_manifests_quality_is_what_evaluate_gives(summary, clinic, bundle):
    stored = quality(bundle, for_evaluation([clinic], DataOptions()).samples)
    assert stored.test_pictures == summary["pictures"]
    assert stored.balanced_accuracy == summary["votes"]["max"]["balanced_accuracy"]["value"]
    assert stored.members["first"] == summary["members"]["first"]["balanced_accuracy"]["value"]
    for name, own in summary["subgroups"]["source,modality"].items():
        assert stored.sources[name].sensitivity == own["referral_sensitivity"]["value"]


def test_the_page_leads_with_the_finding_and_names_no_folder_above_the_data(clinic, bundle, tmp_path):
    options = ["--bundle", bundle, "--prevalence", "10%", "--by", "taken_by", "--report", tmp_path / "r.html"]
    started = datetime.date.today()
    text = run("evaluate", clinic, *options).stdout
    page = (tmp_path / "r.html").read_text("utf-8")
    finding = "The model referred 3 of 4 pictures of malignant lesions and missed 1: sensitivity 75.0%"
    assert text.startswith(finding) and page.partition("</h1>")[2].split("<p>")[1].startswith(finding)
    for expected in (
        Bundle(bundle).model,
        "0.200 for dermoscopic",
        "0.100 for clinical",
        "Taken by",
        "20.0%",
    ):
        assert expected in page and expected in text
    assert str(started) in page or str(datetime.date.today()) in page
    assert "clinic/clinic-8.png" in page.replace("\\", "/") and "private" not in page
    assert "&lt;script&gt;" in page and "<script>" not in page and "By taken" not in page
    assert page.count('src="data:') == page.count("src=") == 5  # Three charts and two mistakes.


def test_predictions_have_a_row_for_each_picture_and_are_not_read_as_labels(
    summary, clinic, bundle, tmp_path
):
    data = shutil.copytree(clinic, tmp_path / "clinic")
    for _ in range(2):
        again = evaluate(data, bundle, by="taken_by", predictions=data / "answers.csv")
        assert again["overall"] == summary["overall"]
    with (data / "answers.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    keys = ("true_label", "true_malignant", "label", "refer", "threshold", "reason_code")
    assert [[rows[index][key] for key in keys] for index in (2, 3, 8)] == [
        ["mel", "true", "nv", "true", "0.1", ""],
        ["mel", "true", "", "", "", "too_dark"],
        ["lump", "", "mel", "true", "0.2", ""],
    ]
    assert len(rows) == 9 and rows[5]["taken_by"] == "'=1+1" and rows[1]["lesion"] == rows[2]["lesion"]


@pytest.mark.parametrize(
    "options", [{"early_exit": True}, {"members": ["second"]}, {"gate": False, "vote": "soft"}]
)
def test_the_figures_are_those_of_the_given_classifier(clinic, bundle, options):
    with Classifier(bundle, **options) as classifier:
        summary = evaluate(clinic, classifier)
        results = [classifier.classify(clinic / f"clinic-{index}.png") for index in range(5)]
    referred = [result.refer for result in results if result.status == "ok"]
    assert values(summary["votes"][classifier.vote], "referral_sensitivity") == [
        sum(referred) / len(referred)
    ]


@pytest.mark.parametrize("pixels", [swatch(0, dark=True), swatch(-5)], ids=["refused", "benign"])
def test_a_single_picture_gives_a_report(bundle, tmp_path, pixels):
    data = write(tmp_path / "data", [("nv", pixels, {})])
    text = run(
        "evaluate", data, "--bundle", bundle, "--prevalence", "0,02", "--report", tmp_path / "r.html"
    ).stdout
    assert "sensitivity is unknown" in text and "nan" not in text.split()
    assert "None" not in (tmp_path / "r.html").read_text("utf-8").split("base64")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "camera"], "expected one of age, "),
        (["--prevalence", "2"], "0.02 for 2%"),
        (["--prevalence", "nan"], "between 0 and 1"),
        (["--prevalence", "few"], "such as 0.02 or 2%"),
        (["--report", "report.pdf"], "ends in .html"),
        (["--report", "labels.csv/report.html"], "cannot write"),
        (["--predictions", "labels.csv"], "the data's own tables"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_lost(clinic, bundle, options, message, monkeypatch):
    monkeypatch.chdir(clinic)
    before = {path: path.read_bytes() for path in clinic.iterdir()}
    assert message in run("evaluate", ".", "--bundle", bundle, *options, status=2).stderr
    assert {path: path.read_bytes() for path in clinic.iterdir()} == before


@pytest.mark.parametrize("cost_weight", [0, 0.1, 1])
@pytest.mark.parametrize("threshold", [0, 0.001])
def test_a_smaller_bundle_that_refers_everything_ranks_last(clinic, bundle, tmp_path, threshold, cost_weight):
    with Classifier(model(tmp_path / "timid", threshold=threshold), members=["first"]) as timid:
        ranked = rank(clinic, [timid, bundle], cost_weight=cost_weight)
    assert [(e["bundle"], e["score"] > 0) for e in ranked["ranking"]] == [
        (str(bundle), True),
        (str(tmp_path / "timid"), False),
    ]


def test_bundles_are_ranked_by_quality_and_cost(clinic, bundle, tmp_path):
    bold = model(tmp_path / "bold", threshold=0.5)  # It misses another cancer, and refers no nevus.
    command = ["evaluate", clinic, "--bundle", bold, "--bundle", bundle]
    (ranked,) = records(run(*command, "--cost-weight", 0.01, "--format", "json"))
    assert [entry["bundle"] for entry in ranked["ranking"]] == [str(bundle), str(bold)]
    for entry, referral in zip(ranked["ranking"], [0.75**0.8 * (2 / 3) ** 0.2, 0.5**0.8], strict=True):
        assert entry["quality"] == pytest.approx((2 / 3 + 10 / 12) / 2 * 7 / 8 * referral, abs=1e-4)
        assert entry["score"] == pytest.approx(0.99 * entry["quality"] + 0.01 * entry["economy"], abs=1e-4)
    assert "economy" in run(*command).stdout
    assert "of one bundle" in run(*command, "--report", tmp_path / "r.html", status=2).stderr


def test_the_smaller_bundle_is_the_more_economical(clinic, bundle, monkeypatch):
    monkeypatch.setattr("skinedge_export.evaluation.summary.latency", lambda times: {"median": 1})
    with Classifier(bundle, members=["first"]) as small:
        first, second = rank(clinic, [bundle, small], cost_weight=1)["ranking"]
    assert first["evaluation"]["model"]["changes"] == ["only first"] and first["score"] == 1
    assert second["score"] == pytest.approx((1 + first["megabytes"] / second["megabytes"]) / 2, abs=1e-4)


def test_models_with_and_without_scc_are_ranked_with_it_merged(tmp_path):
    data = write(tmp_path / "data", [(c, swatch(-5 if c == "nv" else 5), {}) for c in ("akiec", "scc", "nv")])
    new = model(tmp_path / "new", ["scc", "nv", "akiec"], ["scc", "akiec"])
    with pytest.raises(SkinedgeError, match="different classes"):
        rank(data, [new, model(tmp_path / "other", ["akiec", "nv", "vasc"], ["akiec"])])
    old = model(tmp_path / "old", ["akiec", "nv", "nevus"], ["akiec"])  # The third class is never given.
    assert [entry["quality"] for entry in rank(data, [new, old])["ranking"]] == [1, 1]


def test_it_loads_no_tensorflow(clinic, bundle, tmp_path):
    script = (
        "import json, sys; from skinedge_export.evaluation.evaluate import evaluate; "
        "evaluate(sys.argv[1], sys.argv[2], report=sys.argv[3]); print(json.dumps(list(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, clinic, bundle, tmp_path / "r.html"])
    assert not {"tensorflow", "keras"} & set(json.loads(printed))
