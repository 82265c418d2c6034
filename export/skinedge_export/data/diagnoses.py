"""The well-known classes: their usual spellings, their names in words, and which are malignant."""

import re
from typing import NamedTuple


class Diagnosis(NamedTuple):
    name: str
    malignant: bool
    spellings: str


KNOWN = {
    "akiec": Diagnosis(
        "actinic keratosis or intraepithelial carcinoma",
        True,
        "ak, ack, actinic keratosis, actinic keratoses, solar or actinic keratosis, bowen, bowens disease, "
        "actinic keratoses and intraepithelial carcinoma",
    ),
    "bcc": Diagnosis("basal cell carcinoma", True, ""),
    "bkl": Diagnosis(
        "benign keratosis",
        False,
        "sek, sk, seborrheic keratosis, seborrhoeic keratosis, pigmented benign keratosis, solar lentigo, "
        "benign keratosis like lesions, lichenoid keratosis, lichen planus like keratosis",
    ),
    "df": Diagnosis("dermatofibroma", False, ""),
    "mel": Diagnosis(
        "melanoma",
        True,
        "melanomas, malignant melanoma, melanoma nos, melanoma invasive, melanoma in situ, "
        "melanoma metastasis",
    ),
    "nv": Diagnosis("melanocytic nevus", False, "nev, nevus, nevi, naevus, naevi, melanocytic nevi"),
    "scc": Diagnosis(
        "squamous cell carcinoma",
        True,
        "squamous cell carcinoma nos, squamous cell carcinoma invasive, squamous cell carcinoma in situ",
    ),
    "vasc": Diagnosis(
        "vascular lesion", False, "vascular, vascular lesions, benign soft tissue proliferations vascular"
    ),
    "benign": Diagnosis("benign lesion", False, ""),
    "malignant": Diagnosis("malignant lesion", True, "cancer"),
}
COARSE = ("benign", "malignant")


def words(text: str) -> str:
    """Lower-case words, whatever stood between them."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold().replace("'", "")))


_CODES = {
    spelling: code
    for code, known in KNOWN.items()
    for spelling in (code, known.name, *known.spellings.split(", "))
    if spelling
}


def code_of(label: str) -> str:
    """The short code of a well-known class. Any other class is its own, in lower case."""
    return _CODES.get(words(label)) or " ".join(label.casefold().split())


def name_of(label: str) -> str:
    known = KNOWN.get(code_of(label))
    return known.name if known else label


def is_malignant(label: str) -> bool:
    known = KNOWN.get(code_of(label))
    return known is not None and known.malignant
