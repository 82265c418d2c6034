"""The well-known classes: their spellings and subtypes, their names in words, and which are malignant."""

import functools
import re
from collections.abc import Collection
from typing import NamedTuple

from .text import folded, words


class Diagnosis(NamedTuple):
    name: str
    malignant: bool
    spellings: str = ""
    """A regular expression over `words`."""
    subtypes: str = ""
    """The words that may stand beside a spelling. With any other, it is not this class."""


KNOWN = {
    "akiec": Diagnosis(
        "actinic keratosis or intraepithelial carcinoma",
        True,
        "ak|ack|(actinic|solar) keratos[ie]s|bowens?|intra ?epi(thelial|dermal) carcinomas?|sccis"
        "|(squamous cell carcinoma|scc) in situ|in situ (squamous cell carcinoma|scc)",
        "acantholytic atrophic bowenoid disease hypertrophic lichenoid morbus pigmented solar",
    ),
    "bcc": Diagnosis(
        "basal cell carcinoma",
        True,
        "basal ?cell ?(carcinoma|cancer)s?|basaliomas?",
        "adnexal combined cystic differentiation fibroeipthelial fibroepithelial infiltrating infiltrative "
        "invasive micronodular morpheaform morpheiform nodular pigmented recurrent sarcomatoid sclerosing "
        "solid subtypes superficial ulcerated",
    ),
    "bkl": Diagnosis(
        "benign keratosis",
        False,
        "sek|sk|lplk|(seborrho?eic|benign|lichenoid|lichen planus like) ?keratos[ie]s|solar lentig(o|ines)",
        "clonal inflamed irritated like pigmented",
    ),
    "df": Diagnosis(
        "dermatofibroma", False, "dermatofibromas?", "aneurysmal atypical cellular epithelioid hemosiderotic"
    ),
    "mel": Diagnosis(
        "melanoma",
        True,
        "melanomas?|lentigo maligna",
        "acral alm amelanotic breslow chronically cutaneous desmoplastic exposed heavily in invasive "
        "lentiginous less lmm metastasis metastatic mm more mucosal neurotropic nevoid nm nodular on "
        "persistent pigmented primary recurrent situ skin spitzoid spreading ssm subungual sun superficial "
        "than to ulcerated",
    ),
    "nv": Diagnosis(
        "melanocytic nevus",
        False,
        "nev|na?ev(us|i)",
        "acral agminated anatomic atypical balloon bap blue cell cellular clark clarks combined common "
        "compound congenital deep deficient dermal dysplastic epithelioid halo intradermal junctional "
        "lentiginous melanocytic meyerson nevocytic penetrating persistent pigmented plaque recurrent reed "
        "sclerosing site special spilus spindle spitz",
    ),
    "scc": Diagnosis(
        "squamous cell carcinoma",
        True,
        "squamous ?cell ?(carcinoma|cancer)s?|keratoacanthomas?|sccka|cscc",
        "acantholytic adeno cell clear cutaneous differentiated invasive moderately poorly sarcomatoid "
        "spindle squamous verrucous well",
    ),
    "vasc": Diagnosis(
        "vascular lesion",
        False,
        "vascular( lesions?)?|benign soft tissue proliferations vascular|(ha?em|lymph)?angiomas?"
        "|angiokeratomas?|pyogenic granuloma|granuloma pyogenic",
        "cherry hobnail infantile tufted",
    ),
    "benign": Diagnosis("benign lesion", False),
    "malignant": Diagnosis("malignant lesion", True, "(skin )?cancer"),
}
COARSE = ("benign", "malignant")

_LINKS = {"and", "lesion", "lesions", "nos", "of", "or", "type", "with"}
_DOUBT = re.compile(
    r"\b(no[nt]?|without|free|vs|versus|exclu\w*|ruled?|r o|negative|susp\w*|possibl\w*|probabl\w*|likely"
    r"|unlikely|query|maybe|uncertain|indeterminate|pre|pseudo|history|risk|mimic\w*|simul\w*|look\w*|benign"
    r"|normal|healthy|others|rest|kein\w*|nicht|sin|sans)\b"
)
_ARCHIVE_MELANOMA = "melanoma (invasive|in situ) |malignant melanocytic proliferations melanoma"
# Cancers that are none of the classes above. The names are the ISIC Archive's, misspellings included.
_CANCER = re.compile(
    r"(?<!pseudo)(carcinoma|sarcoma|scaroma|lymphoma|leuka?emia)s?\b|^malignant "
    r"|\bmetastas[ie]s\b|mycosis fungoides|sezary|pagets? disease|merkel cell|lymphoproliferative|^mal oth$"
    r"|lymphocytic proliferations? [bt] cell|lymphomatoid papulosis|bowenoid papulosis|hemangioendothelioma"
    r"|atypical (fibroxanthoma|intradermal smooth muscle)|ebv (positive mucocutaneous|infection)"
    r"|at least one malignant"
)
_BENIGN = re.compile(
    r"ben oth|benign other|lentigo( nos| simplex)?|melanosis|benign [\w ]*proliferations[\w ]*"
)


@functools.cache
def code_of(label: str) -> str:
    """The short code of a well-known class. Any other class is its own, in lower case."""
    text = words(label)
    if "?" not in label:
        for code, known in KNOWN.items():
            if _is(text, code, known):
                return code
        # A remark in brackets leaves a cancer what it is, unless it doubts it.
        bare = words(re.sub(r"\([^()]*\)|\[[^\[\]]*\]", " ", label))
        if bare != text and not _DOUBT.search(text) and code_of(bare) in ("akiec", "bcc", "mel", "scc"):
            return code_of(bare)
        if re.match(_ARCHIVE_MELANOMA, text) and not _DOUBT.search(text):
            return "mel"
    return folded(label).rstrip(".") or label


def _is(text: str, code: str, known: Diagnosis) -> bool:
    rest, found = re.subn(rf"\b({'|'.join(filter(None, [known.name, known.spellings, code]))})\b", " ", text)
    if code in COARSE:
        return bool(found) and not rest.strip()
    allowed = {*known.subtypes.split(), *_LINKS, COARSE[known.malignant]}
    return bool(found) and all(word in allowed or re.fullmatch(r"\d+(mm)?", word) for word in rest.split())


def name_of(label: str) -> str:
    known = KNOWN.get(code_of(label))
    return known.name if known else label


@functools.cache
def is_malignant(label: str) -> bool | None:
    """None for a name that does not tell."""
    if known := KNOWN.get(code_of(label)):
        return known.malignant
    text = words(label)
    if "?" in label or _DOUBT.search(text.removeprefix("benign ").removesuffix(" non hematological")):
        return None
    cancer, benign = bool(_CANCER.search(text)), bool(_BENIGN.fullmatch(text))
    return True if cancer and not text.startswith("benign") else False if benign and not cancer else None


def agreed(labels: Collection[str]) -> str | None:
    """The one class that `labels` name, if they do. Melanoma and malignant agree, on melanoma."""
    coarse = {code_of(label) for label in labels} & set(COARSE)
    fine = [label for label in labels if code_of(label) not in COARSE]
    if len(coarse) > 1 or len(set(map(code_of, fine))) > 1:
        return None
    label = min(fine or labels, default=None)
    # Data sets differ on actinic keratosis, which is a precursor.
    if label is None or not coarse or code_of(label) == "akiec" or is_malignant(label) is None:
        return label
    return label if is_malignant(label) == ("malignant" in coarse) else None
