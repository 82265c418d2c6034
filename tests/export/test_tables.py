import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skinedge import SkinedgeError
from skinedge_export.data.tables import read_table

ROWS = [["lesion_id", "image_id", "dx", "age"], ["L1", "pic_1", "mel", "40.0"], ["L2", "pic_2", "nv", ""]]
EXPECTED = [("pic_1", ("mel",), {"lesion": "l1", "age": "40"}), ("pic_2", ("nv",), {"lesion": "l2"})]


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.id, row.labels, row.fields) for row in read_table(path)]


@given(
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    case=st.sampled_from([str, str.upper, str.title]),
    padding=st.sampled_from(["", " "]),
    title=st.sampled_from([[], [["Läsionen, März"], []]]),
    extension=st.sampled_from(["", ".jpg", ".PNG"]),
    order=st.permutations(range(4)),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, delimiter, ending, encoding, case, padding, title, extension, order
):
    rows = [[case(row[i]) + extension * row[i].startswith("pic") + padding for i in order] for row in ROWS]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(
        [*title, *rows[:2], [""] * 4, rows[2]]
    )
    assert read(tmp_path_factory.getbasetemp() / "table.csv", text.getvalue().encode(encoding)) == EXPECTED


def test_an_excel_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes come first"])
    sheet = workbook.create_sheet()
    for row in [["Labels"], [], *ROWS]:
        sheet.append(row)
    workbook.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx") == EXPECTED
    with pytest.raises(SkinedgeError, match="save it as"):
        read(tmp_path / "table.xls", b"\xd0\xcf\x11\xe0")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("ISIC_0000001,benign\nISIC_0000002,malignant", ["benign", "malignant"]),
        ("ISIC_0000001,0.0\nISIC_0000002,1.0", ["benign", "malignant"]),
        ("image_id,melanoma,seborrheic_keratosis\nISIC_0000001,0.0,0.0\nISIC_0000002,0.0,1.0", ["nv", "bkl"]),
        ("image,MEL,AK,UNK\nISIC_0000001_downsampled,0.0,1.0,0.0\nISIC_0000002,0.0,0.0,1.0", ["akiec", ""]),
        (
            "isic_id,diagnosis_1,diagnosis_3\nISIC_0000001,Benign,Nevus\n"
            'ISIC_0000002,Malignant,"Melanoma, NOS"',
            ["nv", "mel"],
        ),
        ("patient_id,diagnostic,img_id\nP1,ACK,ISIC_0000001.png\nP2,SEK,ISIC_0000002.png", ["akiec", "bkl"]),
    ],
    ids=["2016 train", "2016 test", "2017", "2019", "archive", "pad-ufes"],
)
def test_published_layouts(tmp_path, text, labels):
    rows = read(tmp_path / "table.csv", text)
    assert [(name, "".join(found)) for name, found, _ in rows] == list(
        zip(["isic_0000001", "isic_0000002"], labels, strict=True)
    )
