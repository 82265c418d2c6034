"""What public data sets say in their documentation and not in their tables, written into the tables."""

from pathlib import Path

from .identity import is_isic, picture_id
from .sheets import Sheet, read_text

# The headings that tell a data set, and its modality. Some hold only for pictures with ISIC ids.
_MODALITIES = [
    ({"dx", "dx type"}, "dermoscopic", True),  # HAM10000
    ({"isic 2016"}, "dermoscopic", True),
    ({"image id", "melanoma", "seborrheic keratosis"}, "dermoscopic", True),  # ISIC 2017
    ({"image", "mel", "nv", "bcc", "bkl", "df", "vasc"}, "dermoscopic", True),  # ISIC 2018 and 2019
    ({"image name", "anatom site general challenge"}, "dermoscopic", True),  # ISIC 2020
    ({"histological diagnosis", "clinical diagnosis", "blue whitish veil"}, "dermoscopic", False),  # PH2
    ({"histological diagnosis", "common nevus", "atypical nevus"}, "dermoscopic", False),
    ({"img id", "diagnostic", "patient id"}, "clinical", False),  # PAD-UFES-20
    ({"ddi file"}, "clinical", False),
    ({"md5hash", "three partition label"}, "clinical", False),  # Fitzpatrick17k
]


def implied_modality(sheet: Sheet, column: str) -> str | None:
    """`column` names the pictures."""
    for headings, modality, isic in _MODALITIES:
        if headings <= sheet.titles.keys():
            names = (picture_id(record.get(column, "")) for record in sheet.records)
            return modality if not isic or any(map(is_isic, names)) else None
    return None


def is_milk10k(sheet: Sheet) -> bool:
    """Its ground truth, which sorts into 11 classes the finer diagnoses that its other tables have."""
    return {"sccka", "mel", "nv"} <= sheet.titles.keys()


def spell_out(sheet: Sheet, path: Path, id_column: str | None) -> None:
    """Rewrite a published table in the terms of an ordinary one."""
    titles = sheet.titles

    def add(name: str, title: str, cells: list[str]) -> None:
        titles[name] = title
        for record, text in zip(sheet.records, cells, strict=True):
            record[name] = text

    def cells(name: str) -> list[str]:
        return [record.get(name, "") for record in sheet.records]

    if "isic 2016" in titles:
        add("malignant", "the second column", cells("isic 2016"))
    elif {"image id", "melanoma", "seborrheic keratosis"} <= titles.keys():  # ISIC 2017: else a nevus.
        columns = [name for name in titles if name and {"0", "1"} >= set(cells(name))]
        if set(columns) <= {"melanoma", "seborrheic keratosis"}:
            pairs = zip(cells("melanoma"), cells("seborrheic keratosis"), strict=True)
            add("nv", "neither", [str(int(pair == ("0", "0"))) for pair in pairs])
    elif is_milk10k(sheet):
        add("benign malignant", "INF", ["benign" * (tick == "1") for tick in cells("inf")])
    elif {"name", "histological diagnosis", "clinical diagnosis"} <= titles.keys():  # PH2
        codes = {"0": "nv", "1": "nv", "2": "mel"}
        if all(name.startswith("imd") for name in cells("name") if name[-1:].isdigit()):
            add(
                "label", titles["clinical diagnosis"], [codes.get(c, "") for c in cells("clinical diagnosis")]
            )
    elif {"md5hash", "three partition label"} <= titles.keys():  # Fitzpatrick17k
        for record in sheet.records:
            if record.get("fitzpatrick scale") == "-1":
                record["fitzpatrick scale"] = ""
            if "wrongly labelled" in record.get("qc", ""):
                record["label"] = record["three partition label"] = ""
    elif {"derm", "diagnosis"} <= titles.keys() and titles.keys() & {"clinic", "case num"}:
        _derm7pt(sheet, path, id_column)


def _derm7pt(sheet: Sheet, path: Path, id_column: str | None) -> None:
    """A row is a lesion with a picture of each modality. Other files list the rows of each part."""
    parts: dict[int, str] = {}
    for part in ("train", "valid", "test"):
        if (listing := path.with_name(f"{part}_indexes.csv")).is_file():
            parts |= {int(row): part for row in read_text(listing).split() if row.isdigit()}
    views = {"derm": "dermoscopic", "clinic": "clinical"}
    views = {id_column: views[id_column]} if id_column in views else views
    records = []
    for number, record in enumerate(sheet.records):
        record = {"lesion id": f"row {number}", "split": parts.get(number, "")} | record
        if record.get("diagnosis") == "miscellaneous":
            record["diagnosis"] = ""
        pictures = {record.get(name, ""): modality for name, modality in reversed(views.items())}
        records += [record | {"image id": name, "image type": kind} for name, kind in pictures.items()]
    named = " and ".join(sheet.titles[name] for name in views if name in sheet.titles)
    sheet.titles |= {"image id": named, "lesion id": "row", "split": "split", "image type": "column"}
    sheet.records = records
