"""The headings that tables are understood by, and the words that their cells may hold."""

import functools
import re

from .text import words

# Where a table has several, the first here counts.
PICTURE = (
    "image id", "isic id", "img id", "image name", "image", "file name", "file", "picture", "photo",
    "image path", "image file", "image file name", "file path", "path", "img", "img name", "img path",
    "ddi file", "md5hash", "url alphanum", "image url", "image a", "image name 1", "id", "name",
)  # fmt: skip
# Every one that a table has counts, and they must agree.
LABEL = (
    "dx", "diagnosis", "diagnostic", "label", "labels", "class", "class name", "disease", "choice",
    "diagnosis full",
)  # fmt: skip
VAGUE_LABEL = ("category", "target")  # These often hold something else.
HIERARCHY = ("diagnosis 3", "iddx 3", "diagnosis 2", "iddx 2")  # The ISIC Archive's, finest first.
MALIGNANCY = (
    "benign malignant",
    "diagnosis 1",
    "iddx 1",
    "malignant",
    "is malignant",
    "three partition label",
)
VAGUE_SPLIT = ("set", "part", "category", "dataset", "phase", "usage")  # If they hold nothing but parts.
FIELDS = {
    "lesion": ("lesion id", "lesion", "lesion number", "lesion no", "case num"),
    "patient": ("patient id", "patient", "patient number", "patient no", "subject id"),
    "same_as": ("image b", "image name 2"),
    "split": ("split", "subset", "partition"),
    "modality": ("image type", "modality"),
    "sex": ("sex", "gender"),
    "age": ("age", "age approx", "age approximate"),
    "site": (
        "localization", "anatom site general", "anatom site general challenge", "anatom site 1", "site",
        "region", "location",
    ),
    "skin_type": ("fitzpatrick skin type", "fitzpatrick", "fitspatrick", "fitzpatrick scale", "skin type"),
    "skin_tone": ("skin tone", "skin tone class"),
    "confirmed_by": ("dx type", "diagnosis confirm type", "biopsed"),
}  # fmt: skip
UNDERSTOOD = {*PICTURE, *LABEL, *VAGUE_LABEL, *HIERARCHY, *MALIGNANCY}.union(*FIELDS.values())

BLANK = {
    "", "na", "n/a", "nan", "null", "unknown", "unk", "unlabeled", "unlabelled", "-", "?",
    "#n/a", "#value!", "#ref!", "#div/0!", "#name?",
}  # fmt: skip
YES, NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n", ""}
PARTS = {
    "train": "train", "training": "train",
    "validation": "validation", "val": "validation", "valid": "validation", "validate": "validation",
    "dev": "validation",
    "test": "test", "testing": "test", "holdout": "test", "eval": "test", "evaluation": "test",
}  # fmt: skip

_SPELLINGS = {name.replace(" ", ""): name for name in UNDERSTOOD}


def heading(text: str) -> str:
    """`ImageID`, `image_id` and `Image id` are one heading."""
    return _SPELLINGS.get(words(text).replace(" ", ""), words(text))


@functools.lru_cache(maxsize=256)
def modality_of(image_type: str) -> str | None:
    text = words(image_type)
    if re.search(r"\b(no[nt]?|without) ?(a )?derm", text):
        return "clinical"
    if re.search(r"\bderm(at)?os[ck]op|^derm$", text):
        return "dermoscopic"
    clinical = re.search(r"^(clinic|macro|tbp|close ?up|overview|photo$)|phone", text)
    return "clinical" if clinical else None
