import csv
import io
import json
import re
import unicodedata

import openpyxl
import pytest
from folders import MASK, lay_out, refusal, shown
from hypothesis import given
from hypothesis import strategies as st

from skinedge_export.data.dataset import DataOptions, Findings, read_datasets

ROWS = [
    ["lesion_id", "image_id", "dx", "age", "notes"],
    ["L1", "pic_1", "mel", "40.0", "a, b, c; d; e; f, g,,,,;;;;;;;;\t\t"],
    ["L2", "pic_2", "nv", "", "挨匙 👨‍🎨"],
]
EXPECTED = [("pic_1", "mel", {"lesion": "l1", "age": "40"}), ("pic_2", "nv", {"lesion": "l2"})]
AB, MEL_NV = {"a.jpg": "", "b.jpg": ""}, {"a.jpg": "mel", "b.jpg": "nv"}
ONE, TWO = "ISIC_0000001", "ISIC_0000002"


def read(folder, **options):
    return read_datasets([folder], DataOptions(**options), Findings())


def facts(folder):
    return [(sample.id, sample.label, sample.fields) for sample in read(folder)]


@given(
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    case=st.sampled_from([str, str.upper, str.title]),
    padding=st.sampled_from(["", " "]),
    title=st.sampled_from([[], [["Läsionen, März"], []], [["Name", "Export"], ["File", "table.csv"]]]),
    extension=st.sampled_from(["", ".jpg", ".PNG"]),
    order=st.permutations(range(5)),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, delimiter, ending, encoding, case, padding, title, extension, order
):
    rows = [[case(row[i]) + extension * row[i].startswith("pic") + padding for i in order] for row in ROWS]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(
        [*title, *rows[:2], [""] * 5, rows[2]]
    )
    files = {"table.csv": text.getvalue().encode(encoding), "pic_1.jpg": "", "pic_2.jpg": ""}
    assert facts(lay_out(tmp_path_factory.getbasetemp() / "saved", files)) == EXPECTED


def test_an_excel_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes come first"])
    sheet = workbook.create_sheet()
    for row in [["Labels"], [], *ROWS]:
        sheet.append(row)
    workbook.save(tmp_path / "table.xlsx")
    assert facts(lay_out(tmp_path, ["pic_1.jpg", "pic_2.jpg"])) == EXPECTED
    assert "save it as" in refusal(tmp_path, {"t.xls": b"\xd0\xcf\x11\xe0"}, "--labels", tmp_path / "t.xls")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("image,dx,site\na,mel,Fuß\nb,nv,".encode("cp1252"), "save it again as UTF-8"),
        ("image,dx\na,mel\nb,nv".encode("utf-16"), "save it again as UTF-8"),
        ('image,dx,notes\na,mel,"5 mm\nb,nv,\n', "line 2: a quote"),
        ('image,dx,notes\na,mel,"5 mm\nb,nv,3"\nc,nv,\n', "line 2: a quote"),
        ('image,dx,notes\na,mel,\nb,nv,"open\n', "line 3: a quote"),
        ("image,notes,dx\na,was nv, nv,mel\nb,,nv\n", "line 2: it has 4 cells under 3"),
        ("image,label,diagnosis\na,mel,nv\nb,nv,mel\n", "label and diagnosis disagree.*--label-column"),
        ("image,finding\na,mel\nb,nv\n", "--label-column"),
        ("image,label\na,1\nb,0\n", "are malignant: 0, 1"),
        ("image,target\na,1\nb,0\n", "are malignant: 0, 1"),
        ("image,mel,nv\na,0.9,0.1\nb,0.2,0.8\n", "no labelled pictures"),
        ("", "no labelled pictures"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_with_the_cause(tmp_path, table, cause):
    assert re.search(cause, refusal(tmp_path, AB | {"t.csv": table}))


@pytest.mark.parametrize(
    "table",
    [
        "ImageID;Label;notes\na;mel;one, two, three, four, five\nb;nv;six, seven, eight, nine, ten",
        "image,dx,notes\na,mel,one, two\nb,nv,;;;;;;;;;;;;;",
        'image,notes,dx\na,"two\nlines, here",mel\nb,5" wide,nv',
        "a.jpg,mel\nb.jpg,nv",
        "Bild;Befund\na;Melanoma\nb;Nevus",
        "TRAIN,gs://bucket/a.jpg,mel\nUNASSIGNED,gs://bucket/b.jpg,nv",
        "id,path,dx\n2,C:\\photos\\a.jpg,mel\n1,C:\\photos\\b.jpg,nv",
        "photo taken,diagnosis\na.jpg,melanoma (less than 0.76 mm)\nb.jpg,Nevus.",
        "image,label,dx\na,4,mel\nb,5,nv",
        "image,category,dx\na,back,mel\nb,arm,nv",
        "image,label,diagnosis\na,malignant,melanoma\nb,,nv",
        "image,MEL,NV,hair\na,1,0,1\nb,0,1,0\nTotal,1,1,1",
        'id,image,choice\n7,/data/upload/3/0a1b2c3d-a.jpg,mel\n8,/data/local-files/?d=x/b.jpg,"{""choices"":[""nv""]}"',
        'filename,file_attributes\na.jpg,"{""label"":""mel""}"\nb.jpg,"{""label"":""nv""}"',
        "filename,width,class,xmin\na.jpg,9,mel,1\na.jpg,9,mel,4\nb.jpg,9,nv,2",
    ],
)
def test_tables_as_people_and_tools_write_them(tmp_path, table):
    assert shown(tmp_path, AB | {"t.csv": table}).column("label") == MEL_NV


@pytest.mark.parametrize(
    "rows",
    ["label,diagnosis\nc,nv,mel", "label,label\nc,nv,mel", "dx,malignant\nc,nv,yes", "dx,label\nc,nv,1"],
)
def test_a_row_that_contradicts_itself_is_left_out(tmp_path, rows):
    header, row = rows.split("\n")
    second = {"malignant": ("yes", "no"), "label": ("1", "0") if header[0] == "d" else ("mel", "nv")}
    yes, no = second.get(header.split(",")[1], ("mel", "nv"))
    table = f"image,{header}\na,mel,{yes}\nb,nv,{no}\nd,nv,{no}\n{row}"
    found = shown(tmp_path, AB | {"c.jpg": "", "d.jpg": "", "t.csv": table})
    assert found.column("label") == MEL_NV | {"d.jpg": "nv"}
    assert "conflicting labels (1)" in found.said and "c.jpg" in found.said


def test_columns_by_other_names_can_be_named(tmp_path):
    table = "derm,other,finding,label\nc0.jpg,c1.jpg,melanoma (less than 0.76 mm),x\nc1.jpg,c0.jpg,nevus,y"
    options = ["--id-column", "DERM", "--label-column", "finding"]
    found = shown(tmp_path, {"images/c0.jpg": "", "images/c1.jpg": "", "meta.csv": table}, *options)
    assert found.column("label") == {"images/c0.jpg": "mel", "images/c1.jpg": "nv"}
    assert found.column("malignant") == {"images/c0.jpg": True, "images/c1.jpg": False}
    assert "The columns are: derm, other, finding" in refusal(tmp_path, {}, "--label-column", "findings")


def test_one_hot_columns_are_classes_whatever_their_names(tmp_path):
    table = "filename, {}, {}, {}, Unlabeled\na.jpg, 1, 0, 0, 0\nb.jpg, 0, 1, 0, 0\nc.jpg, 0, 0, 1, 0\n"
    table, files = table + "d.jpg, 0, 0, 0, 1", AB | {"c.jpg": "", "d.jpg": ""}
    for names, labels, malignant in [
        (["Basal Cell Cancer", "Melanoma", "Nevus"], ["bcc", "mel", "nv"], "bcc,mel"),
        (["Odd", "Melanoma", "Seborrheic Keratosis"], ["odd", "mel", "bkl"], "odd,mel"),
        (["Rot", "Grün", "Blau"], ["rot", "grün", "blau"], "Rot"),
    ]:
        found = shown(tmp_path, files | {"_classes.csv": table.format(*names)}, "--malignant", malignant)
        assert [found[f"{name}.jpg"]["label"] for name in "abc"] == labels and "d.jpg" not in found
    assert "are malignant: blau, grün, rot" in refusal(tmp_path, {})


def test_texts_compare_in_one_normal_form_and_every_column_is_kept(tmp_path):
    apart = unicodedata.normalize("NFD", "é")
    table = f"image,label,site,Seen By\né,Café,Rücken,Dr 甲\n{apart}2,caf{apart},Ru\u0308cken,乙\n"
    one, two = read(lay_out(tmp_path, {f"{apart}.jpg": "", "é2.jpg": "", "t.csv": table}))
    assert one.label == two.label == "café" and one.value("site") == two.value("SITE") == "rücken"
    assert [one.value("seen_by"), one.value("source"), one.value("nothing")] == ["Dr 甲", tmp_path.name, ""]


def test_image_type_gives_the_modality(tmp_path):
    kinds = {"a": "Dermoscopic", "b": "clinical: close-up", "c": "non-dermoscopic", "d": "RCM: tile", "e": ""}
    table = "image,dx,image_type\n" + "".join(f"{name},mel,{kind}\n" for name, kind in kinds.items())
    samples = read(lay_out(tmp_path, {f"{name}.jpg": "" for name in kinds} | {"t.csv": table}))
    assert [sample.modality for sample in samples] == ["dermoscopic", "clinical", "clinical", None, None]


PH2 = (
    "||   Name || Histological Diagnosis || Clinical Diagnosis || Streaks | Blue-Whitish Veil || Colors ||\n"
)
ARCHIVE = "isic_id,diagnosis_1,diagnosis_2,diagnosis_3,image_type\n"
PUBLISHED = {
    "2016 train": (f"{ONE},benign\n{TWO},malignant", "benign", "malignant", "dermoscopic"),
    "2016 test": (f"{ONE},0.0\n{TWO},1.0", "benign", "malignant", "dermoscopic"),
    "2017": (
        f"image_id,melanoma,seborrheic_keratosis\n{ONE},0.0,0.0\n{TWO},1.0,0.0",
        "nv",
        "mel",
        "dermoscopic",
    ),
    "2019": (
        f"image,MEL,NV,BCC,AK,BKL,DF,VASC,SCC,UNK\n{ONE}_downsampled,0,1,0,0,0,0,0,0,0\n{TWO},0,0,0,0,0,0,0,1,0",
        *("nv", "scc", "dermoscopic"),
    ),
    "archive": (
        f'{ARCHIVE}{ONE},Benign,Cysts,Milium,dermoscopic\n{TWO},Malignant,,"Melanoma, NOS",dermoscopic',
        *("milium", "mel", "dermoscopic"),
    ),
    "archive, coarse": (f"{ARCHIVE}{ONE},Benign,,,\n{TWO},Malignant,,,", "benign", "malignant", None),
    "archive, rare": (
        f"{ARCHIVE}{ONE},Benign,Benign soft tissue proliferations - Vascular,Venous lake,\n"
        f"{TWO},Malignant,Merkel cell proliferation,Merkel cell carcinoma,",
        *("vasc", "merkel cell carcinoma", None),
    ),
    "pad-ufes": (
        f"patient_id,diagnostic,img_id\nP1,SEK,{ONE}.png\nP2,ACK,{TWO}.png",
        "bkl",
        "akiec",
        "clinical",
    ),
    "ddi": (
        f",DDI_ID,DDI_file,skin_tone,malignant,disease\n0,1,{ONE}.png,56,False,lipoma\n"
        f"1,2,{TWO}.png,12,True,squamous-cell-carcinoma-in-situ",
        *("lipoma", "akiec", "clinical"),
    ),
    "fitzpatrick17k": (
        "md5hash,fitzpatrick_scale,label,nine_partition_label,three_partition_label,qc,url\n"
        f"{ONE},3,psoriasis,inflammatory,non-neoplastic,,https://example.org/1.jpg\n"
        f"{TWO},-1,superficial spreading melanoma ssm,malignant melanoma,malignant,,https://example.org/2.jpg",
        *("psoriasis", "mel", "clinical"),
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables(tmp_path, name):
    table, benign, malignant, modality = PUBLISHED[name]
    found = shown(tmp_path, {f"{ONE}.jpg": "", f"{TWO}.jpg": "", "t.csv": table})
    assert {name: (r["label"], r["malignant"], r["modality"]) for name, r in found.items()} == {
        f"{ONE}.jpg": (benign, False, modality),
        f"{TWO}.jpg": (malignant, True, modality),
    }


def test_the_archives_indeterminate_lesions_are_not_benign_and_its_sites_are_read(tmp_path):
    table = (
        f"isic_id,diagnosis_1,diagnosis_3,anatom_site_1\n{ONE},Indeterminate,Atypical Spitz tumor,Trunk\n"
        f"{TWO},Indeterminate,Solar or actinic keratosis,Head and neck"
    )
    (sample,) = read(lay_out(tmp_path, {f"{ONE}.jpg": "", f"{TWO}.jpg": "", "metadata.csv": table}))
    assert (sample.label, sample.value("site")) == ("akiec", "head and neck")


def test_isic_2020(tmp_path):
    names = [f"ISIC_000000{n}" for n in range(4)]
    files = {f"{'test' if n == 3 else 'train'}/{name}.jpg": "" for n, name in enumerate(names)}
    files["train.csv"] = (
        "image_name,patient_id,anatom_site_general_challenge,diagnosis,benign_malignant,target\n"
        "{},A,torso,unknown,benign,0\n{},B,torso,unknown,benign,0\n{},C,torso,melanoma,malignant,1"
    ).format(*names)
    files["ISIC_2020_Training_Duplicates.csv"] = "image_name_1,image_name_2\n{},{}".format(*names)
    for form in ("sample_submission.csv", "renamed.csv"):
        found = shown(tmp_path / form[:3], files | {form: f"image_name,target\n{names[3]},0"})
        assert [record["label"] for _, record in sorted(found.items())] == ["benign", "benign", "mel"]
        assert list(map(len, found.groups())) == [2, 1]


def test_milk10k(tmp_path):
    classes = ["AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC"]
    lesions = {"SCCKA": "Keratoacanthoma", "INF": "Verruca", "MAL_OTH": "Kaposi sarcoma", "BKL": "Acanthoma"}
    files = {
        "MILK10k_Training_GroundTruth.csv": f"lesion_id,{','.join(classes)}\n",
        "MILK10k_Training_Metadata.csv": "lesion_id,image_type,isic_id,skin_tone_class\n",
        "MILK10k_Training_Supplement.csv": "isic_id,diagnosis_full,diagnosis_confirm_type\n",
    }
    truth, metadata, supplement = files
    for n, (kind, full) in enumerate(lesions.items()):
        files[truth] += f"IL_000000{n},{','.join(str(float(kind == c)) for c in classes)}\n"
        for view, modality in enumerate(["clinical: close-up", "dermoscopic"]):
            files[metadata] += f"IL_000000{n},{modality},ISIC_00000{n}{view},3\n"
            files[supplement] += f"ISIC_00000{n}{view},{full},histopathology\n"
            files[f"MILK10k_Training_Input/IL_000000{n}/ISIC_00000{n}{view}.jpg"] = ""
    found = shown(tmp_path, files)
    assert [(r["label"], r["malignant"], r["modality"]) for _, r in sorted(found.items())] == [
        (*kind, modality)
        for kind in [("scc", True), ("inf", False), ("mal oth", True), ("bkl", False)]
        for modality in ("clinical", "dermoscopic")
    ]
    assert list(map(len, found.groups())) == [2] * 4


def test_derm7pt(tmp_path):
    kinds = ["clark nevus", "melanoma (in situ)", "melanoma (0.76 to 1.5 mm)", "miscellaneous"]
    files = {f"images/N{n}L/N{n}{view}.JPG": "" for n in range(4) for view in "cd"}
    rows = "".join(f"{n + 1},{kind},N{n}l/N{n}c.jpg,N{n}l/N{n}d.jpg\n" for n, kind in enumerate(kinds))
    files["meta/meta.csv"] = f"case_num,diagnosis,clinic,derm\n{rows}"
    files |= {"meta/train_indexes.csv": "indexes\n0\n1\n", "meta/test_indexes.csv": "indexes\n2\n3\n"}
    found = shown(tmp_path, files)
    assert [(r["label"], r["part"], r["modality"]) for _, r in sorted(found.items())] == [
        (*kind, modality)
        for kind in [("nv", "train"), ("mel", "train"), ("mel", "test")]
        for modality in ("clinical", "dermoscopic")
    ]
    assert list(map(len, found.groups())) == [2] * 3
    assert set(shown(tmp_path, {}, "--id-column", "derm").column("modality").values()) == {"dermoscopic"}


@pytest.mark.parametrize("form", ["txt", "xlsx"])
def test_ph2(tmp_path, form):
    files = {}
    for name in ("IMD001", "IMD002", "IMD003"):
        files[f"PH2 Dataset images/{name}/{name}_Dermoscopic_Image/{name}.bmp"] = ""
        files[f"PH2 Dataset images/{name}/{name}_lesion/{name}_lesion.bmp"] = MASK
        files[f"PH2 Dataset images/{name}/{name}_roi/{name}_R1_Label4.bmp"] = MASK
    if form == "txt":
        rows = "".join(f"|| IMD00{n + 1} ||   ||   {n} ||  0 |  A ||  3  4 ||\n" for n in range(3))
        files["PH2_dataset.txt"] = f"{PH2}{rows}\nLegends:\nClinical Diagnosis:\n\t0 - Common Nevus;\n"
    else:
        workbook = openpyxl.Workbook()
        workbook.active.append([None, None, "Clinical Diagnosis", None, None, "Colors"])
        classes = ["Common Nevus", "Atypical Nevus", "Melanoma"]
        workbook.active.append(["Image Name", "Histological Diagnosis", *classes, "White"])
        for n in range(3):
            workbook.active.append([f"IMD00{n + 1}", None, *("X" if n == c else None for c in range(3)), "X"])
        workbook.save(tmp_path / "PH2_dataset.xlsx")
    assert [(s.label, s.mask.stem, s.modality) for s in read(lay_out(tmp_path, files))] == [
        (label, f"IMD00{n}_lesion", "dermoscopic") for n, label in enumerate(["nv", "nv", "mel"], 1)
    ]


def each(make):
    return [make(name, label) for name, label in MEL_NV.items()]


def studio(name, label):
    notes = [{"result": [{"from_name": "kind", "value": {"choices": [label]}}]}]
    guess = [{"result": [{"from_name": "kind", "value": {"choices": ["bcc"]}}]}]
    return {"data": {"image": f"/data/upload/1/00ff00ff-{name}"}, "annotations": notes, "predictions": guess}


EXPORTS = {
    "edge impulse": {
        "info.labels": {
            "version": 1,
            "files": each(lambda n, c: {"path": n, "category": "training", "label": {"label": c}}),
        }
    },
    "label studio": {"export.json": each(studio)},
    "label studio, short": {"export.json": each(lambda n, c: {"image": n, "id": 1, "choice": c})},
    "json lines": {"metadata.jsonl": "\n".join(each(lambda n, c: json.dumps({"file_name": n, "label": c})))},
    "coco": {
        "annotations/instances.json": {
            "images": each(lambda n, c: {"id": n[0], "file_name": n}),
            "annotations": each(lambda n, c: {"image_id": n[0], "category_id": len(c)}),
            "categories": each(lambda n, c: {"id": len(c), "name": c}),
        }
    },
    "create ml": {"t.json": each(lambda n, c: {"image": n, "annotations": [{"label": c}]})},
    "fiftyone": {"labels.json": {"classes": ["nv", "mel"], "labels": {"a": 1, "b": 0}}},
    "labelme": dict(each(lambda n, c: (f"{n[0]}.json", {"imagePath": n, "shapes": [{"label": c}]}))),
    "cvat": {
        "annotations.xml": "<annotations>{}{}</annotations>".format(
            *each('<image name="{}"><tag label="{}"/></image>'.format)
        )
    },
    "pascal voc": {
        f"Annotations/{n[0]}.xml": f"<annotation><filename>{n}</filename><object><name>{c}</name></object>"
        "</annotation>"
        for n, c in MEL_NV.items()
    },
    "yolo": {
        "data.yaml": "names: [nv, mel]",
        "labels/a.txt": "1 .5 .5 .2 .2",
        "labels/b.txt": "0 .5 .5 .2 .2",
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_labelling_tools(tmp_path, tool):
    files = {
        name: text if isinstance(text, str) else json.dumps(text) for name, text in EXPORTS[tool].items()
    }
    assert shown(tmp_path, AB | files | {"settings.json": "{not json"}).column("label") == MEL_NV


def test_outlines_that_all_have_one_name_leave_the_classes_to_the_folders(tmp_path):
    outline = '{{"imagePath": "{}", "shapes": [{{"label": "lesion"}}]}}'.format
    files = {"A/a.jpg": "", "B/b.jpg": "", "A/a.json": outline("a.jpg"), "B/b.json": outline("b.jpg")}
    assert shown(tmp_path, files, "--malignant", "A").column("label") == {"A/a.jpg": "A", "B/b.jpg": "B"}
