import pytest

from skinedge_export.data.diagnoses import agreed, code_of, is_malignant

SPELLINGS = {
    "mel": "MEL; melanoma (less than 0.76 mm); superficial spreading melanoma ssm; Melanoma (see report); "
    "Lentigo Maligna; nodular-melanoma-(nm); Malignant melanocytic proliferations (Melanoma)",
    "bcc": "Basal Cell Cancer; basal cell carcinoma morpheiform; Basal cell carcinoma, Nodular",
    "akiec": "AK; Bowen's disease; Squamous cell carcinoma in situ, Bowens disease; "
    "Solar or actinic keratosis; Actinic keratoses and intraepithelial carcinoma",
    "scc": "SCCKA; Keratoacanthoma; Squamous cell carcinoma, Invasive; Squamous cell carcinoma, NOS",
    "nv": "Naevus; reed or spitz nevus; Nevus, NOS, Compound; melanocytic_nevi",
    "bkl": "SEK; benign keratosis-like lesions; pigmented benign keratosis; seborrheic-keratosis-irritated",
    "vasc": "vascular lesions; Hemangioma, Cherry",
}


@pytest.mark.parametrize("code", SPELLINGS)
def test_subtypes_and_spellings_are_their_class(code):
    assert {code_of(name) for name in SPELLINGS[code].split("; ")} == {code}


@pytest.mark.parametrize(
    "name",
    [
        "not melanoma", "non-melanoma", "melanoma?", "melanoma (ruled out)", "nevus (melanoma suspected)",
        "melanoma or nevus", "nevus with melanoma", "epidermal nevus", "pseudolymphoma", "non-malignant",
        "benign or malignant", "no carcinoma", "Atypical Spitz tumor", "other", "1", "wart",
    ],
)  # fmt: skip
def test_a_doubtful_name_is_neither_benign_nor_malignant(name):
    assert is_malignant(name) is None


@pytest.mark.parametrize(
    "name",
    [
        "Merkel cell carcinoma", "Kaposi sarcoma", "Mycosis fungoides", "Paget disease, Mammary", "MAL_OTH",
        "Melanoma Invasive, Associated with a nevus", "Malignant epidermal proliferations",
        "Skin metastasis of internal solid cancer - non-hematological", "Atypical fibroxanthoma",
    ],
)  # fmt: skip
def test_other_cancers_are_malignant(name):
    assert is_malignant(name) is True


def test_a_coarse_label_agrees_with_a_fine_one_of_its_kind():
    assert agreed({"Melanoma", "malignant"}) == "Melanoma" and agreed({"lipoma", "benign"}) == "lipoma"
    assert agreed({"mel", "benign"}) is agreed({"mel", "nv"}) is agreed({"benign", "malignant"}) is None
