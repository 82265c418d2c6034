"""Whether two files are one picture, lesion or patient. The split and `seen.txt` both ask here."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skinedge.decode import read
from skinedge.errors import PictureError
from skinedge.files import PICTURE_SUFFIXES

from . import perceptual
from .samples import Findings, Sample
from .text import folded

_ISIC = re.compile(r"isic[_-](\d{7})(?!\d)")
_PUBLIC_ID = re.compile(r"(ham|bcn|msk\d|il|ip)_\d{7}")  # HAM10000's and the ISIC Archive's.
_PAD_UFES = re.compile(r"pat_\d+_\d+_\d+")
_EXTENSION = "|".join(suffix[1:] for suffix in PICTURE_SUFFIXES)
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|copy(?: of)?|orig(?:inal)?|(?:[hv]|horizontal|vertical)?flip(?:ped)?"
    r"(?:lr|ud|[hv])?|mirror(?:ed)?|rot(?:ated?|ation)?|zoom(?:ed)?|crop(?:ped)?|shear(?:ed)?|shift(?:ed)?"
    r"|bright(?:ness)?|contrast|blur(?:red)?|nois[ey]|resized?|scaled|transposed?|jitter|edited)"
)
_COPY_NAMES = [
    re.compile(pattern)
    for pattern in (
        rf"(.+?)(?:[_.-](?:{_EXTENSION}))?\.rf\.[0-9a-z]+",  # Roboflow
        rf".*?_original_(.+)\.(?:{_EXTENSION})_[0-9a-f-]{{36}}",  # Augmentor
        rf"(.+)\.(?:{_EXTENSION})[._-].+",  # Edge Impulse, and scripts that append to the whole name
        rf"(.*?\d.*?)[ ._-]+{_CHANGE}(?![a-z]).*",
        rf"{_CHANGE}(?:[_-]?\d+(?=[ _-]+[a-z]))?[ _-]+(.*\d.*)",
    )
]


def picture_id(name: str) -> str:
    """A picture's name without what people add or leave out: extension, case and ISIC's suffix."""
    name = folded(name).replace("\\", "/").removeprefix("./")
    if name.endswith(PICTURE_SUFFIXES):
        name = name.rpartition(".")[0]
    return name.removesuffix("_downsampled")


def is_isic(name: str) -> bool:
    """ISIC ids name the same picture in every data set."""
    return re.fullmatch(r"isic_\d{7}", name) is not None


def original_name(name: str) -> str:
    """The id of the picture that an augmenting tool made this one from, or else its own."""
    for pattern in _COPY_NAMES:
        if match := pattern.fullmatch(name):
            return original_name(match[1])
    return name


def identified(samples: list[Sample], findings: Findings) -> list[Sample]:
    """Those that can be read, each with its digest, perceptual hash and colour."""

    def identify(sample: Sample) -> str | None:
        try:
            file = read(sample.path)
            sample.hash, sample.colour = perceptual.hash_and_colour(file)
        except (PictureError, OSError) as error:
            return f"{sample.path} ({getattr(error, 'strerror', None) or error})"
        sample.digest = hashlib.sha256(file).hexdigest()
        return None

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        work = pool.map(identify, samples)
        faults = list(tqdm(work, "Finding copies", len(samples), leave=False, disable=None, delay=1))
    finally:
        pool.shutdown(cancel_futures=True)
    for fault in filter(None, faults):
        findings.add("Left out, unreadable", fault)
    return [sample for sample, fault in zip(samples, faults, strict=True) if not fault]


def look_alike(paths: Sequence[Path]) -> bool:
    """Whether these files all show one picture. One that cannot be read shows no other."""
    first = None
    for path in paths:
        try:
            own, _ = perceptual.hash_and_colour(read(path))
        except (PictureError, OSError):
            continue
        first = first or own
        if not (first and own and perceptual.distance(first, own) <= perceptual.MAX_DISTANCE):
            return False
    return True


def picture_keys(sample: Sample) -> list[str]:
    """What tells this picture, or an augmented copy of it, in any data set."""
    return [f"file {sample.digest}", *(f"id isic_{number}" for number in _ISIC.findall(sample.id)[:1])]


def name_keys(sample: Sample) -> list[str]:
    """What tells its augmented copies within its own data set, where no ISIC id does."""
    return [] if _ISIC.search(sample.id) else [f"name {sample.label} {original_name(sample.id)}"]


def subject_keys(sample: Sample) -> dict[str, bool]:
    """Its patient and lesion, each with whether the id is a public one, which holds in any data set."""
    patient, lesion = sample.fields.get("patient"), sample.fields.get("lesion")
    keys = {}
    if patient:
        keys[f"patient {patient}"] = bool(_PUBLIC_ID.fullmatch(patient) or _PAD_UFES.fullmatch(sample.id))
    # A clinic may number each patient's lesions from 1.
    if lesion and ((public := bool(_PUBLIC_ID.fullmatch(lesion))) or not patient):
        keys[f"lesion {lesion}"] = public
    return keys


def stated_keys(sample: Sample) -> list[Hashable]:
    """What the files and tables themselves say is one picture, lesion or patient. None of it is inferred."""
    subjects = [(key, "" if public else sample.dataset) for key, public in subject_keys(sample).items()]
    return [*_file_keys(sample), *subjects, *_pair_keys(sample)]


def _file_keys(sample: Sample) -> list[Hashable]:
    return [sample.digest, *[sample.id] * is_isic(sample.id)]


def _pair_keys(sample: Sample) -> list[Hashable]:
    return [("pair", sample.dataset, name) for name in sample.fields if name.startswith("pair ")]


def identical(samples: Sequence[Sample]) -> list[list[Sample]]:
    """The samples in sets with the same content or the same ISIC id."""
    return _connected(samples, _sharing(map(_file_keys, samples)))


def link(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Set each sample's `lesion` and `group`. Returns the sets that are certain to show one picture."""
    hashed = [index for index, sample in enumerate(samples) if sample.hash]
    hashes = [sample.hash for sample in samples if sample.hash]
    alike = [(hashed[i], hashed[j]) for i, j in perceptual.matches(hashes, hashes)]
    links = [*alike, *_named_alike(samples), *_sharing(map(picture_keys, samples))]
    links += _sharing(map(_pair_keys, samples))
    links += _sharing(_lesion_keys(samples))
    for lesion in _connected(samples, links):
        name = min(sample.digest for sample in lesion)[:12]
        for sample in lesion:
            sample.lesion = name
    for group in _connected(samples, [*links, *_sharing(map(stated_keys, samples))]):
        name = min(sample.digest for sample in group)[:12]
        for sample in group:
            sample.group = name
    certain = [(i, j) for i, j in alike if np.allclose(samples[i].colour, samples[j].colour, 0, 2)]
    return _connected(samples, [*certain, *_sharing(map(_file_keys, samples))])


def _lesion_keys(samples: Sequence[Sample]) -> Iterator[list[Hashable]]:
    """A lesion id holds across its data set, unless several patients there have it."""
    patients = defaultdict(set)
    for sample in samples:
        if "patient" in sample.fields:
            patients[sample.dataset, sample.fields.get("lesion")].add(sample.fields["patient"])
    for sample in samples:
        lesion = sample.fields.get("lesion")
        if not lesion or _PUBLIC_ID.fullmatch(lesion):
            yield [lesion] if lesion else []
        else:
            shared = len(patients[sample.dataset, lesion]) > 1
            yield [(sample.dataset, lesion, sample.fields.get("patient") if shared else None)]


def _named_alike(samples: Sequence[Sample]) -> Iterator[tuple[int, int]]:
    """Copies that a tool named after one picture, and those whose name holds another picture's whole name."""
    named: dict[Hashable, list[int]] = defaultdict(list)
    for index, sample in enumerate(samples):
        named[sample.source, sample.label, sample.id].append(index)
        named[sample.path.parent, sample.id].append(index)
    siblings: dict[Hashable, int] = {}
    for index, sample in enumerate(samples):
        names, original = _names_within(sample.id), original_name(sample.id)
        if original != sample.id:
            names.append(original)
        for name in names:
            found = named.get((sample.path.parent, name)) or named.get(
                (sample.source, sample.label, name), []
            )
            yield from ((index, other) for other in found[:8] if samples[other].label == sample.label)
        if original != sample.id and (sample.path.parent, original) not in named:
            yield index, siblings.setdefault((sample.source, sample.label, original), index)


def _names_within(name: str) -> list[str]:
    """The runs of words in `name` that could be a picture's name: a bare word or a short number could not."""
    spans = [match.span() for match in re.finditer(r"[^\W_]+", name)][:12]
    runs = (name[start:end] for at, (start, _) in enumerate(spans) for _, end in spans[at:])
    return [run for run in runs if run != name and re.search(r"[^\W\d_].*\d|\d{6}", run)]


def _sharing(keys: Iterable[Iterable[Hashable]]) -> Iterator[tuple[int, int]]:
    first: dict[Hashable, int] = {}
    return ((index, first.setdefault(key, index)) for index, own in enumerate(keys) for key in own)


def _connected(samples: Sequence[Sample], links: Iterable[tuple[int, int]]) -> list[list[Sample]]:
    """Union-find. SciPy's would double the time that `skinedge dataset` takes to start."""
    parents = list(range(len(samples)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for one, other in links:
        parents[root(one)] = root(other)
    sets = defaultdict(list)
    for index, sample in enumerate(samples):
        sets[root(index)].append(sample)
    return list(sets.values())
