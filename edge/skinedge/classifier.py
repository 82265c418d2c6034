"""From a picture to a result: decode, gate, members, vote."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np
from PIL import Image

from .backends.choose import BACKENDS, open_graph, read_graph
from .backends.session import Output, Sessions
from .bundle import Bundle, Graph
from .decision import decide
from .errors import BackendError, PictureError, SkinedgeError
from .files import walked
from .lesion import combine
from .manifest import EarlyExit
from .picture import MIN_SIDE, Picture, Source, load
from .result import MemberResult, Result, failure
from .vote import RULES, Voters, calibrated, narrowed, settles
from .workers import Workers, cores

if TYPE_CHECKING:
    from .explain.explanation import Explanation

__all__ = ["Classifier", "MemberResult", "Result"]

MOST_THREADS = 8  # By default. Each thread loads the graphs again.
T = TypeVar("T")
_FAULTS = (PictureError, BackendError, MemoryError)  # These end one picture, and a batch goes on.


class _Judged(NamedTuple):
    """A result and, if it has a label, what it was made from."""

    result: Result
    picture: Picture | None = None
    outputs: Sequence[Output] = ()
    outline: Output | None = None


class Classifier:
    """A loaded bundle. Make one and keep it; threads and forked processes may share it.

    Args:
        bundle: A bundle's folder. The default is the shipped model.
        backend: "auto", "cpu", "gpu" or "onnx".
        threads: How many cores to use. The default is all, up to 8.
        vote: "max", "soft" or "weighted". The default is the bundle's.
        members: The names of the members that vote. The default is all.
        gate: Whether to refuse pictures that the model cannot judge.
        delegate: A TFLite delegate library for the CNN members, with its `delegate_options`.
        threshold: The malignancy, from 0 to 1, at which a picture of either modality is referred.
            The default is the bundle's threshold for each modality.
        early_exit: Whether to skip the other members where the first settles the answer.
            The bundle's rule for that holds only for all members under the bundle's vote.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] | None = None,
        backend: str = "auto",
        threads: int | None = None,
        vote: str | None = None,
        members: Sequence[str] | None = None,
        gate: bool = True,
        delegate: str | None = None,
        delegate_options: Mapping[str, str] | None = None,
        threshold: float | None = None,
        early_exit: bool = False,
    ) -> None:
        self.bundle = Bundle(bundle)
        self.threads = min(cores(), MOST_THREADS) if threads is None else threads
        if self.threads < 1:
            raise SkinedgeError(f"expected 1 thread or more, got {threads}")
        if _one_of(BACKENDS, backend, "backend") in ("gpu", "onnx") and delegate:
            raise SkinedgeError(f"a delegate cannot be combined with the {backend} backend")
        if delegate_options and not delegate:
            raise SkinedgeError("expected a delegate to go with the delegate options")
        self._members, self._gated, self._backend = self._chosen(members), gate, backend
        self._configure(vote, threshold, early_exit)

        # Whole graphs side by side scale better than threads within one, which get only the cores left over.
        graphs = self.members + [self.bundle.gate] * (gate or len(self.bundle.modalities) > 1)
        self.threads_per_graph = max(1, self.threads // len(graphs))
        self._workers = Workers(self.threads // self.threads_per_graph)
        # Files are read and checked while those before them load.
        read = partial(read_graph, self.bundle, backend=backend, delegate=delegate)
        contents = self._workers.stream(read, graphs)
        self._side_by_side = [
            open_graph(self.bundle, graph, backend, self.threads_per_graph, delegate, delegate_options, file)
            for graph, file in zip(graphs, contents, strict=True)
        ]
        self._cutter = self.segmenter if any(member.segmented for member in self.members) else None
        self.sessions = [*filter(None, [self._cutter]), *self._side_by_side]

    @property
    def members(self) -> list[Graph]:
        """Those that vote."""
        return self._members

    @property
    def gate(self) -> bool:
        """Whether it refuses pictures."""
        return self._gated

    @property
    def vote(self) -> str:
        return self._vote

    @vote.setter
    def vote(self, rule: str | None) -> None:
        self._configure(rule, self._threshold, self._early_exit)

    @property
    def threshold(self) -> float:
        """The first modality's referral threshold. Assigning sets that of each, and None restores them."""
        return self._modalities[0][0].threshold

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        self._configure(self._vote, value, self._early_exit)

    @property
    def early_exit(self) -> bool:
        """Whether it was asked for, and the bundle has a rule for these members and this vote."""
        return any(rule for _, rule in self._modalities)

    @early_exit.setter
    def early_exit(self, wanted: bool) -> None:
        self._configure(self._vote, self._threshold, wanted)

    @cached_property
    def segmenter(self) -> Sessions | None:
        """Loaded when it is first needed."""
        graph = self.bundle.segmenter
        return open_graph(self.bundle, graph, self._backend, self.threads_per_graph) if graph else None

    def classify(self, picture: Source) -> Result:
        """Classify a path, a file's bytes, a PIL image or an RGB array. A bad picture gives a result too."""
        with self._workers.slot():
            return self._classify(picture).result

    def classify_many(self, pictures: Iterable[Source]) -> Iterator[Result]:
        """Results in input order, from all threads. Folders are walked. Memory stays flat."""
        return self._many(self.classify, pictures)

    def classify_lesion(self, pictures: Iterable[Source]) -> Result:
        """One result for several views of a lesion, of either modality. Unusable views are passed over."""
        return combine(list(self.classify_many(pictures)), self.bundle, self.vote)

    def explain(self, picture: Source) -> "Explanation":
        """The result, with the lesion's outline and a picture of what the members saw."""
        from .explain.explanation import Explanation, explained

        with self._workers.slot():
            result, loaded, outputs, outline = self._classify(picture)
            if loaded is None:
                return Explanation(result)
            try:
                if result.modality == "clinical":  # The segmenter has learnt from dermoscopy only.
                    outline = None
                elif not outline and self.segmenter:
                    outline = self.segmenter.run(loaded.pixels)
                return explained(self.bundle, picture, result, loaded, outputs, outline)
            except _FAULTS as error:
                return Explanation(failure(error, result.model, result.path, result.timing_ms))

    def explain_many(self, pictures: Iterable[Source]) -> Iterator["Explanation"]:
        """As `classify_many`."""
        return self._many(self.explain, pictures)

    def close(self) -> None:
        """Wait for the pictures under way, then stop the threads and free the graphs."""
        self._workers.close()
        self._side_by_side, self.sessions, self._cutter, self.segmenter = [], [], None, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _chosen(self, names: Sequence[str] | None) -> list[Graph]:
        if names is None:
            return self.bundle.members
        known = [member.name for member in self.bundle.members]
        listed = names.split(",") if isinstance(names, str) else names
        wanted = {_one_of(known, name.strip(), "member") for name in listed}
        if not wanted:
            raise SkinedgeError(f"expected one member or more of {', '.join(known)}")
        return [member for member in self.bundle.members if member.name in wanted]

    def _configure(self, vote: str | None, threshold: float | None, early_exit: bool) -> None:
        bundle = self.bundle
        vote = _one_of(RULES, vote or bundle.vote, "vote")
        if threshold is not None and not 0 <= threshold <= 1:
            raise SkinedgeError(f"expected a threshold from 0 to 1, got {threshold}")
        as_fitted = early_exit and self.members == bundle.members and vote == bundle.vote
        modalities: list[tuple[Voters, EarlyExit | None]] = []
        for index, modality in enumerate(bundle.modalities):
            voters = bundle.voters(self.members, index, threshold)
            rule = modality.early_exit if as_fitted else None
            change = voters.threshold - bundle.voters(modality=index).threshold
            modalities.append((voters, rule and narrowed(rule, change)))
        self._vote, self._threshold, self._early_exit = vote, threshold, early_exit
        self._modalities = modalities

    def _many(self, answer: Callable[[Source], T], pictures: Iterable[Source]) -> Iterator[T]:
        if isinstance(pictures, str | bytes | os.PathLike | Image.Image):
            pictures = [pictures]
        sources: Iterable[Source] = walked(pictures)
        return self._workers.stream(answer, sources, _own)

    def _classify(self, source: Source) -> _Judged:
        start, timing = time.perf_counter(), {}
        try:
            picture = load(source, self.bundle.input_size)
            timing["decode"] = round((time.perf_counter() - start) * 1000, 3)
            judged = self._judge(picture, timing)
        except _FAULTS as error:
            judged = _Judged(failure(error, self.bundle.model, None, timing))
        timing["total"] = round((time.perf_counter() - start) * 1000, 3)
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        return judged._replace(result=replace(judged.result, path=path, timing_ms=timing))

    def _judge(self, picture: Picture, timing: dict[str, float]) -> _Judged:
        if self._gated and (side := picture.short_side) < MIN_SIDE:
            reason = f"too small: its short side has {side} pixels, and needs {MIN_SIDE} or more"
            return _Judged(self._refusal("too_small", reason))

        def run(graph: Sessions) -> Output:
            cut_out = outline.extra if graph.graph.segmented and outline else None
            output = graph.run(picture.pixels if cut_out is None else cut_out)
            timing[graph.graph.name] = round(output.ms, 3)
            return output

        outline = run(self._cutter) if self._cutter else None
        bundle, count = self.bundle, len(self.members)
        members, gate = self._side_by_side[:count], self._side_by_side[count:]
        at_once = 1 if self.early_exit else count
        outputs = self._workers.share(run, members[:at_once] + gate)
        verdict, modality = self._read_gate(outputs.pop()) if gate else (0, None)
        if verdict:
            reason = bundle.refusals[verdict - 1]
            return _Judged(self._refusal(bundle.reason_codes[verdict - 1], reason, modality))

        voters, rule = self._modalities[bundle.modality_index(modality)]
        if at_once < count:
            alone = voters.first()
            if rule and settles(calibrated(outputs[0].scores[None], alone), rule, voters.malignant)[0]:
                voters = alone
            else:
                outputs += self._workers.share(run, members[1:])
        scores = calibrated(np.array([output.scores for output in outputs]), voters)
        runs = [(m.name, output.backend, output.ms) for m, output in zip(self.members, outputs, strict=False)]
        result = decide(bundle, voters, self.vote, scores, runs)
        return _Judged(replace(result, modality=modality), picture, outputs, outline)

    def _read_gate(self, output: Output) -> tuple[int, str | None]:
        """The number of the refusal, or 0, and the modality."""
        verdict, modalities = int(output.scores.argmax()) if self._gated else 0, self.bundle.modalities
        if len(modalities) == 1:
            return verdict, None if verdict else modalities[0].name
        if output.extra is None or output.extra.shape != (len(modalities),):
            raise BackendError("expected the gate's second output to have a score for each modality")
        return verdict, modalities[output.extra.argmax()].name

    def _refusal(self, code: str, reason: str, modality: str | None = None) -> Result:
        return Result(None, "unusable", reason, modality=modality, reason_code=code, model=self.bundle.model)


def _own(source: Source) -> Source | None:
    """A copy, since the caller may close or reuse an image or array. None where none can be made."""
    if isinstance(source, str | bytes | os.PathLike):
        return source
    try:
        return source.copy()
    except (OSError, ValueError, AttributeError, MemoryError):  # Classifying it will tell what is wrong.
        return None


def _one_of(choices: Sequence[str], value: str, what: str) -> str:
    if value not in choices:
        raise SkinedgeError(f"unknown {what} {value!r}: expected one of {', '.join(choices)}")
    return value
