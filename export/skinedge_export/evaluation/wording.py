"""An evaluation's summary in sentences, for the terminal and for the HTML report."""

from collections.abc import Iterator
from typing import Any

from skinedge.text import counted

from .metrics import Estimate, as_text


def percent(share: float) -> str:
    """Only none reads as 0.0%, and only all as 100.0%."""
    extreme = 0 < min(share, 1 - share) < 0.001
    return f"{min(max(share, 0.0001), 0.9999):.2%}" if extreme else f"{share:.1%}"


def conclusion(summary: dict[str, Any]) -> Iterator[str]:
    """What a clinician needs first: the cancers missed, the needless referrals and the refusals."""
    overall = summary["overall"]
    malignant, benign, melanoma = (overall["counts"][kind] for kind in ("malignant", "benign", "melanoma"))
    if _judged(malignant):
        yield (
            f"The model {_referred(malignant)} of malignant lesions and missed "
            f"{malignant['not_referred']:,}: sensitivity {_stated(overall['referral_sensitivity'])}."
        ) + f" It refused to judge {malignant['refused']:,} more." * bool(malignant["refused"])
    else:
        yield "The model judged no picture of a malignant lesion, so its sensitivity is unknown."
    if 0 < _judged(melanoma) < _judged(malignant):
        yield f"Of melanoma alone, it {_referred(melanoma)}: {_stated(overall['melanoma_sensitivity'])}."
    if _judged(benign):
        specificity = _stated(overall["referral_specificity"])
        yield f"It {_referred(benign)} of benign lesions: specificity {specificity}."
    else:
        yield "It judged no picture of a benign lesion, so its specificity is unknown."
    if refused := sum(summary["refusals"].values()):
        yield (
            f"In all it refused {refused:,} of {counted(summary['pictures'], 'picture')}, "
            "which the other figures leave out."
        )
    values = summary["predictive_values"][-1]
    ppv, npv = values["ppv"]["value"], values["npv"]["value"]
    if values["given"] and None not in (ppv, npv):
        yield (
            f"Where {values['prevalence'] * 100:g}% of lesions are malignant, {percent(ppv)} of the referred "
            f"would be malignant, and {percent(npv)} of the others benign."
        )


def facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    model, lesions = summary["model"], summary["overall"]["by_lesion"]["lesions"]
    size = f"{counted(summary['pictures'], 'picture')} of {counted(lesions, 'lesion')}"
    if seen := summary["in_training"]:
        size += f", without {counted(seen, 'picture')} of lesions that the model was trained or tuned on"
    thresholds = (
        f"{threshold:.3f}" + f" for {modality} pictures" * (modality != "any")
        for modality, threshold in summary["thresholds"].items()
    )
    return [
        ("Model", f"{model['name']}, id {model['id']}" + "".join(f"; {x}" for x in model["changes"])),
        ("Data set", f"{', '.join(summary['data'])}: {size}"),
        ("Date", summary["date"]),
        ("Threshold", " and ".join(thresholds) or "none was applied, as no picture was accepted"),
    ]


def method(summary: dict[str, Any]) -> Iterator[str]:
    yield (
        "Intervals are 95% confidence intervals, Wilson's for proportions. They allow for pictures that show "
        "the same lesion or patient."
    )
    yield "A picture is referred if its malignancy score reaches the threshold, or its label is malignant."
    yield "The gate is the part of the model that refuses pictures. Figures are of those that it accepted."
    yield f"Counted as malignant: {', '.join(summary['malignant']) or 'none of these pictures'}."
    if dice := summary["dice"]:
        yield f"Outlines: mean Dice {as_text(dice)}, on {counted(dice['pictures'], 'picture')} with a mask."
    yield f"A whole picture took {summary['latency_ms']['median']} ms (median), with all threads busy."


def _judged(counts: dict[str, int]) -> int:
    return counts["referred"] + counts["not_referred"]


def _referred(counts: dict[str, int]) -> str:
    return f"referred {counts['referred']:,} of {counted(_judged(counts), 'picture')}"


def _stated(estimate: Estimate) -> str:
    low, high = (percent(x or 0) for x in (estimate["low"], estimate["high"]))
    return f"{percent(estimate['value'] or 0)} (95% CI {low} to {high})"
