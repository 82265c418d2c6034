"""The schema of a bundle's `manifest.json`, which the export writes and the runner reads."""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from . import __version__

FORMAT = 3
KIND = "skinedge bundle"

Share = Annotated[float, Meta(ge=0, le=1)]
Number = Annotated[float, Meta(ge=-1e6, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
ModalityName = Literal["dermoscopic", "clinical"]
ReasonCode = Literal[
    "too_dark",
    "too_bright",
    "no_colour",
    "swapped_channels",
    "blurred",
    "bare_skin",
    "wrong_modality",
    "not_a_lesion",
]
FORMAT_2_REASON_CODES: list[ReasonCode] = [
    code for code in get_args(ReasonCode) if code != "swapped_channels"
]


class FormatError(ValueError):
    """A manifest of a format that this version does not read."""


def subset_key(members: Iterable[str]) -> str:
    """The key of `Modality.thresholds` for these members."""
    return ",".join(sorted(members))


class FileEntry(Struct):
    file: str
    bytes: int
    sha256: str

    def __post_init__(self) -> None:
        if self.file in ("", ".", "..") or set(self.file) & set("/\\:\0"):
            raise ValueError(f"it names {self.file!r}, which is outside the bundle's folder")


def file_entry(name: str, content: bytes) -> FileEntry:
    return FileEntry(name, len(content), hashlib.sha256(content).hexdigest())


class GraphEntry(Struct, kw_only=True):
    """A graph that takes a (1, input_size, input_size, 3) uint8 picture."""

    name: str
    kind: str
    input_size: Annotated[int, Meta(gt=0, le=2048)]
    files: Annotated[dict[str, FileEntry], Meta(min_length=1)]
    """By format: "tflite" or "onnx"."""
    segmented: bool = False
    """Whether it takes the segmenter's cut-out in place of the picture."""
    crop: Annotated[int, Meta(ge=0)] = 0
    """The side, in input pixels, of the central square that the graph crops for itself. 0 is the frame."""


class GateEntry(GraphEntry, kw_only=True):
    """Score 0 accepts, and score i refuses with `refusals[i - 1]`.

    With two modalities, a second output has a score for each, in the order of `Manifest.modalities`.
    """

    refusals: list[str]
    reason_codes: list[ReasonCode]


class EarlyExit(Struct):
    """When the first member settles the answer, for all members under the bundle's vote and threshold."""

    confidence: list[Annotated[float, Meta(ge=0, le=2)]]
    """By class: the least probability of the first member's label. Above 1, that label never settles."""
    below: Number
    """A benign label settles "not referred" with a malignancy under this."""
    above: Number
    """A benign label settles "referred" with a malignancy over this."""


class Modality(Struct, kw_only=True):
    """The calibration for one kind of picture. Dictionaries are by member name, and lists by class.

    A member's graph gives probabilities p, and its calibrated ones are softmax(scale * log p + bias).
    The first modality's calibration is inside the graphs, so it has scale 1 and bias 0.
    """

    name: ModalityName | None
    weights: dict[str, Positive]
    scales: dict[str, Positive]
    biases: dict[str, list[Number]]
    thresholds: dict[str, Share]
    """The referral threshold, by `subset_key` of the members that vote."""
    priors: list[Annotated[float, Meta(ge=0)]] | None = None
    """The class weights that the calibration assumed. For information only."""
    early_exit: EarlyExit | None = None


def baked_modality(
    name: ModalityName | None, weights: dict[str, float], thresholds: dict[str, float], classes: int
) -> Modality:
    """A modality whose calibration is inside the graphs."""
    scales, biases = dict.fromkeys(weights, 1.0), {member: [0.0] * classes for member in weights}
    return Modality(name=name, weights=weights, scales=scales, biases=biases, thresholds=thresholds)


class Training(Struct, kw_only=True):
    data: list[str]
    pictures: dict[str, dict[str, int]]
    """By part and class."""
    licence: str


class Figures(Struct, kw_only=True, omit_defaults=True):
    """Measured on test pictures, from the exported files through the runner."""

    test_pictures: int
    balanced_accuracy: Share | None = None
    melanoma_recall: Share | None = None
    auc: Share | None = None
    """Of malignancy."""
    sensitivity: Share | None = None
    """Of the referral, as is `specificity`."""
    specificity: Share | None = None


class Quality(Figures, kw_only=True):
    members: dict[str, Share] = {}
    """Each member's balanced accuracy."""
    sources: dict[str, Figures] = {}
    """By a row's title, such as "milk10k, clinical"."""


class Manifest(Struct, kw_only=True):
    kind: str = KIND
    format: int = FORMAT
    written_by: str = __version__
    model: str = ""
    """An id of all that decides an answer: graphs, calibration and thresholds. `encode` sets it."""
    classes: Annotated[list[str], Meta(min_length=2)]
    names: dict[str, str]
    malignant: list[str]
    precision: str
    vote: Literal["max", "soft", "weighted"]
    ties: dict[str, list[Annotated[float, Meta(ge=0, lt=1)]]] | None = None
    members: Annotated[list[GraphEntry], Meta(min_length=1)]
    gate: GateEntry
    segmenter: GraphEntry | None = None
    modalities: Annotated[list[Modality], Meta(min_length=1, max_length=2)]
    training: Training
    quality: Quality | None = None
    records: dict[str, FileEntry] = {}
    checksum: str | None = None
    """Of all other values, whatever their layout. `encode` sets it. Format 2 has none."""

    def __post_init__(self) -> None:
        classes, members = set(self.classes), {member.name for member in self.members}
        graphs = [*self.members, self.gate, *filter(None, [self.segmenter])]
        _expect(len(classes) == len(self.classes) and classes <= set(self.names), "distinct, named classes")
        _expect(set(self.malignant) <= classes, "the malignant classes to be among the classes")
        _expect(len({graph.name for graph in graphs}) == len(graphs), "graphs with distinct names")
        _expect(len({graph.input_size for graph in graphs}) == 1, "one input size")
        _expect(all(graph.crop <= graph.input_size for graph in graphs), "crops within the input size")
        _expect(bool(self.segmenter) or not any(m.segmented for m in self.members), "a segmenter")
        _expect(len(self.gate.refusals) == len(self.gate.reason_codes), "a code for each refusal")
        named = {modality.name for modality in self.modalities} - {None}
        _expect(len(self.modalities) == 1 or len(named) == 2, "two modalities to have distinct names")
        rows = [*(self.ties or {}).values()]
        _expect(not self.ties or set(self.ties) == members, "ties for each member")
        for modality in self.modalities:
            tables = modality.weights, modality.scales, modality.biases
            _expect(all(set(table) == members for table in tables), "a calibration for each member")
            _expect(subset_key(members) in modality.thresholds, "a threshold for all members together")
            rows += modality.biases.values()
            rows += filter(None, [modality.priors])
            rows += [modality.early_exit.confidence] if modality.early_exit else []
        _expect(all(len(row) == len(classes) for row in rows), "a value for each class")


def encode(manifest: Manifest) -> bytes:
    """The file's content, with the model's id and the checksum. Raises ValueError unless it would load."""
    # NumPy's scalars are welcome. Checking the values also makes 1 into 1.0, as a reader will.
    checked = msgspec.convert(msgspec.to_builtins(manifest, enc_hook=lambda value: value.tolist()), Manifest)
    values = msgspec.to_builtins(checked) | {"format": FORMAT, "model": _model_id(checked)}
    return json.dumps(values | {"checksum": _checksum(values)}, indent=1).encode() + b"\n"


def decode(content: bytes) -> Manifest:
    """A checked manifest. One of format 2 is migrated, and keeps that number. Raises ValueError."""
    values = json.loads(content)
    header = msgspec.convert(values, _Header)
    _expect(header.kind == KIND, f"its kind to be {KIND!r}")
    if header.format == 2:
        return _migrated(values)
    if header.format != FORMAT:
        advice = "upgrade skinedge" if header.format > FORMAT else "export it again"
        raise FormatError(f"has format {header.format}, and this skinedge reads 2 to {FORMAT}: {advice}")
    if values.get("checksum") != _checksum(values):
        raise ValueError(
            "it was changed after the export, since its checksum does not match. "
            "For another threshold, use --threshold or skinedge calibrate"
        )
    return msgspec.convert(values, Manifest)


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"expected {what}")


def _digest(values: object) -> str:
    """The same for any spacing, line ending, order of keys and spelling of numbers."""
    canonical = json.dumps(json.loads(json.dumps(values), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _checksum(values: dict[str, Any]) -> str:
    return _digest({key: value for key, value in values.items() if key != "checksum"})


def _model_id(manifest: Manifest) -> str:
    deciding = ("classes", "malignant", "vote", "ties", "members", "gate", "segmenter", "modalities")
    return _digest(msgspec.to_builtins([getattr(manifest, key) for key in deciding]))[:12]


class _Header(Struct):
    kind: str
    format: int


class _Member2(Struct):
    name: str
    weight: float


class _Format2(Struct):
    """What format 2 keeps elsewhere than format 3."""

    classes: list[str]
    members: list[_Member2]
    gate: dict[str, Any]
    thresholds: dict[str, float]


def _migrated(values: dict[str, Any]) -> Manifest:
    old = msgspec.convert(values, _Format2)
    weights = {member.name: member.weight for member in old.members}
    modality = msgspec.to_builtins(baked_modality(None, weights, old.thresholds, len(old.classes)))
    gate = old.gate | {"reason_codes": FORMAT_2_REASON_CODES}
    manifest = msgspec.convert(values | {"modalities": [modality], "gate": gate, "checksum": None}, Manifest)
    manifest.model = _model_id(manifest)
    return manifest
