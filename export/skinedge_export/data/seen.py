"""Hashes of what a model was trained or tuned on, so that an evaluation can leave it out."""

import hashlib
from collections.abc import Iterable

from skinedge.bundle import Bundle
from skinedge.errors import SkinedgeError

from .dataset import Findings, Sample
from .tables import is_isic


def marks(sample: Sample) -> dict[str, str]:
    """Hashes by which to know a picture, its lesion or its patient again, each with which of these it is."""
    keys = {}
    for copy in (sample, *sample.copies):
        keys[f"file {copy.digest}"] = "picture"
        if is_isic(copy.id):
            keys[f"id {copy.id}"] = "picture"
        if "patient" in copy.fields:
            keys[f"patient {copy.fields['patient']}"] = "patient"
        elif "lesion" in copy.fields:
            keys[f"lesion {copy.fields['lesion']}"] = "lesion"
    return {_hashed(key): what for key, what in keys.items()}


def listing(samples: Iterable[Sample], inherited: Iterable[str] = ()) -> str:
    known = {mark for sample in samples for mark in marks(sample)}.union(inherited)
    return "".join(f"{mark}\n" for mark in sorted(known))


def unseen(samples: list[Sample], bundle: Bundle, findings: Findings) -> list[Sample]:
    """Without the pictures that the bundle saw, and the others of their lesions or patients."""
    if "seen.txt" not in bundle.records:
        raise SkinedgeError(f"{bundle.folder} does not tell what it was trained on: export it for the runner")
    known = set(bundle.records["seen.txt"].read().decode().split())
    matches = [{what for mark, what in marks(sample).items() if mark in known} for sample in samples]
    groups = {sample.group for sample, match in zip(samples, matches, strict=True) if match}
    for sample, match in zip(samples, matches, strict=True):
        if sample.group in groups:
            what = "the picture" if "picture" in match else "its lesion or patient"
            findings.add(f"Left out, as the model was trained or tuned on {what}", sample.path)
    return [sample for sample in samples if sample.group not in groups]


def fingerprint(parts: dict[str, list[Sample]]) -> str:
    return _hashed(
        repr(sorted((part, s.digest, s.label) for part, samples in parts.items() for s in samples))
    )


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
