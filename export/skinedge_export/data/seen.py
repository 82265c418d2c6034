"""`seen.txt`: hashes of what a model was trained or validated on, so that nothing measures it on those.

After its first line, the file has a section for each role and data set, headed `[trained 1]`, `[validated 1]`
and so on. A line is a key of `identity` as 48 bits of its SHA-256, or a perceptual hash, both in Base64.
Format 2 has no sections, its keys are hexadecimal, and all of it counts as trained on.
"""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from skinedge.bundle import Bundle
from skinedge.errors import SkinedgeError

from . import identity, perceptual
from .samples import Findings, Sample

_HEADER = "skinedge seen 3"
_ROLES = ("trained", "validated")


@dataclass(frozen=True)
class Seen:
    """What a model has seen. `Seen()` is nothing."""

    sections: Mapping[tuple[str, int], frozenset[bytes]] = field(default_factory=dict)
    """By role and data set."""

    @classmethod
    def parse(cls, content: bytes) -> "Seen":
        try:
            text = content.decode("ascii")
            if not text.startswith(_HEADER):
                return cls({("trained", 0): frozenset(map(bytes.fromhex, text.split()))})
            found = re.findall(r"\[(trained|validated) (\d+)\]([^[]*)", text)
            return cls(
                {(r, int(n)): frozenset(map(base64.b64decode, lines.split())) for r, n, lines in found}
            )
        except ValueError as error:
            raise SkinedgeError(f"seen.txt is damaged, or is from a newer skinedge: {error}") from error

    def text(self) -> str:
        lines = [_HEADER]
        for (role, number), entries in self.sections.items():
            lines += [f"[{role} {number}]", *sorted(base64.b64encode(entry).decode() for entry in entries)]
        return "\n".join(lines) + "\n"

    def plus(self, trained: Iterable[Sample] = (), validated: Iterable[Sample] = ()) -> "Seen":
        """With the pictures of one more run."""
        sections = defaultdict(set, {name: set(entries) for name, entries in self.sections.items()})
        numbers: dict[str, int] = {}
        for role, samples in zip(_ROLES, (trained, validated), strict=True):
            for sample in (copy for one in samples for copy in (one, *one.copies)):
                place = _hashed(f"dataset {sample.dataset}")
                if sample.dataset not in numbers:
                    used = [number for _, number in sections]
                    same = (number for (_, number), entries in sections.items() if place in entries)
                    numbers[sample.dataset] = next(same, max(used, default=0) + 1)
                keys = [*identity.picture_keys(sample), *identity.subject_keys(sample)]
                keys += identity.name_keys(sample)
                entries = sections[role, numbers[sample.dataset]]
                entries.update([place, *map(_hashed, keys), *filter(None, [sample.hash])])
        return Seen({name: frozenset(entries) for name, entries in sections.items()})

    def find(self, samples: Sequence[Sample], roles: Sequence[str] = _ROLES) -> list[str | None]:
        """For each sample, what was seen in those roles: "the picture", "its lesion or patient" or None."""
        files = [(index, copy) for index, sample in enumerate(samples) for copy in (sample, *sample.copies)]
        pictures = self._pictures([file for _, file in files])
        subjects = [
            {_hashed(key): public for key, public in identity.subject_keys(f).items()} for _, f in files
        ]
        names = [set(map(_hashed, identity.name_keys(file))) for _, file in files]
        places = {name: _hashed(f"dataset {name}") for name in {file.dataset for _, file in files}}
        # A user's ids hold where the data set is the same: by its place, or by a picture with its old id.
        same = {
            (file.dataset, number)
            for at, (_, file) in enumerate(files)
            for (role, number), entries in self.sections.items()
            if (subjects[at] and places[file.dataset] in entries)
            or (at in pictures[role, number] and not entries.isdisjoint(subjects[at] or names[at]))
        }
        found: dict[int, str] = {}
        for (role, number), entries in self.sections.items():
            for at, (index, file) in enumerate(files if role in roles else ()):
                local = (file.dataset, number) in same
                copied = local and identity.original_name(file.id) != file.id
                if at in pictures[role, number] or (copied and not entries.isdisjoint(names[at])):
                    found[index] = "the picture"
                elif any(key in entries and (public or local) for key, public in subjects[at].items()):
                    found.setdefault(index, "its lesion or patient")
        groups = {samples[index].group: "its lesion or patient" for index in found}
        return [found.get(index) or groups.get(sample.group) for index, sample in enumerate(samples)]

    def _pictures(self, files: list[Sample]) -> dict[tuple[str, int], set[int]]:
        """Which of the files each section has, or has a copy of."""
        keys = [set(map(_hashed, identity.picture_keys(file))) for file in files]
        hashed = [at for at, file in enumerate(files) if file.hash]
        found = {}
        for name, entries in self.sections.items():
            known = sorted(entry for entry in entries if len(entry) == perceptual.BYTES)
            near = perceptual.matches([file.hash for file in files if file.hash], known)
            found[name] = {hashed[i] for i, _ in near}
            found[name] |= {at for at, own in enumerate(keys) if not entries.isdisjoint(own)}
        return found

    def check(self, parts: Mapping[str, Sequence[Sample]], model: str) -> None:
        """Refuse a split whose figures would flatter a run that starts from this model."""
        if count := sum(map(bool, self.find(parts.get("validation", ()), ["trained"]))):
            raise SkinedgeError(
                f"{model} has seen {count:,} of the validation pictures or their lesions, so the referral "
                "threshold would be too bold: validate on other pictures, with --split"
            )
        if count := sum(map(bool, self.find(parts.get("test", ())))):
            raise SkinedgeError(
                f"{model} has seen {count:,} of the test pictures or their lesions, so the test would "
                "flatter the new model: test on other pictures, with --split"
            )


def unseen(samples: list[Sample], bundle: Bundle, findings: Findings) -> list[Sample]:
    """Without the pictures that the bundle saw, and the others of their lesions or patients."""
    if "seen.txt" not in bundle.records:
        raise SkinedgeError(f"{bundle.folder} does not tell what it was trained on: export it for the runner")
    found = Seen.parse(bundle.records["seen.txt"].read()).find(samples)
    for sample, what in zip(samples, found, strict=True):
        if what:
            findings.add(f"Left out, as the model was trained or tuned on {what}", sample.path)
    return [sample for sample, what in zip(samples, found, strict=True) if not what]


def fingerprint(parts: Mapping[str, Sequence[Sample]]) -> str:
    """Changes when a picture, a label or the split does."""
    listed = sorted((part, s.digest, s.label) for part, samples in parts.items() for s in samples)
    return _hashed(repr(listed)).hex()


def _hashed(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()[:6]
