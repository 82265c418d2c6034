"""From a picture to a result: decode, gate, members, vote."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np
from PIL import Image

from .backends.choose import BACKENDS, open_graph, read_graph
from .backends.session import Output, Sessions
from .bundle import Bundle, Graph
from .errors import BackendError, PictureError, SkinedgeError
from .files import walked
from .manifest import EarlyExit
from .picture import MIN_SIDE, Picture, Pixels, Source, load
from .result import MemberResult, Result
from .vote import RULES, Voters, calibrated, settles, vote

if TYPE_CHECKING:
    from .explanation import Explanation

__all__ = ["Classifier", "MemberResult", "Result"]

MOST_THREADS = 8  # By default. Each thread loads the graphs again.
T = TypeVar("T")


class _Judged(NamedTuple):
    """A result and, if it has a label, what it was made from."""

    result: Result
    picture: Picture | None = None
    outputs: Sequence[Output] = ()
    outline: Output | None = None


class Classifier:
    """A loaded bundle. Make one and keep it; threads may share it.

    Args:
        bundle: A bundle's folder. The default is the shipped model.
        backend: "auto", "cpu", "gpu" or "onnx".
        threads: How many cores to use. The default is all, up to 8.
        vote: "max", "soft" or "weighted". The default is the bundle's.
        members: The names of the members that vote. The default is all.
        gate: Whether to refuse pictures that the model cannot judge.
        delegate: A TFLite delegate library for the CNN members, with its `delegate_options`.
        threshold: The malignancy from which a picture of any modality is referred, from 0 to 1.
            The default is the bundle's for each modality.
        early_exit: Whether to skip the other members where the first settles the answer.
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
        self.vote = _one_of(RULES, vote or self.bundle.vote, "vote")
        self.threads = min(_cores(), MOST_THREADS) if threads is None else threads
        if self.threads < 1:
            raise SkinedgeError(f"expected 1 thread or more, got {threads}")
        if _one_of(BACKENDS, backend, "backend") in ("gpu", "onnx") and delegate:
            raise SkinedgeError(f"a delegate cannot be combined with the {backend} backend")
        if delegate_options and not delegate:
            raise SkinedgeError("expected a delegate to go with the delegate options")
        self.members = self._chosen(members)
        self._early_exit = early_exit
        self.threshold = threshold

        # Whole graphs side by side scale better than threads within one, which get only the cores left over.
        graphs = self.members + [self.bundle.gate] * (gate or len(self.bundle.modalities) > 1)
        self.threads_per_graph = max(1, self.threads // len(graphs))
        self._lanes = self.threads // self.threads_per_graph
        self._closed = False
        self._start_threads()
        _CLASSIFIERS.add(self)
        with ThreadPoolExecutor(self._lanes) as readers:  # The pool starts no thread yet, so a fork is safe.
            contents = readers.map(lambda graph: read_graph(self.bundle, graph, backend, delegate), graphs)
            Image.preinit()  # The first picture would wait for these imports.
        self._side_by_side = [
            open_graph(self.bundle, graph, backend, self.threads_per_graph, delegate, delegate_options, file)
            for graph, file in zip(graphs, contents, strict=True)
        ]
        self._gated, self._backend = gate, backend
        self._cutter = self.segmenter if any(member.segmented for member in self.members) else None
        self.sessions = [*filter(None, [self._cutter]), *self._side_by_side]

    def _start_threads(self) -> None:
        self._pool = ThreadPoolExecutor(self._lanes, "skinedge")
        self._slots = threading.Semaphore(self._lanes)

    @property
    def threshold(self) -> float:
        """The first modality's referral threshold. Assigning sets that of each, and None restores them."""
        return self._fitted[0][0].threshold

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        if value is not None and not 0 <= value <= 1:
            raise SkinedgeError(f"expected a threshold from 0 to 1, got {value}")
        as_fitted = self.members == self.bundle.members and self.vote == self.bundle.vote
        fitted: list[tuple[Voters, EarlyExit | None]] = []
        for index, modality in enumerate(self.bundle.modalities):
            voters = self.bundle.voters(self.members, index)
            rule = modality.early_exit if self._early_exit and as_fitted else None
            if value is not None:
                if rule:
                    below = rule.below if value >= voters.threshold else -1
                    rule = EarlyExit(rule.confidence, below, rule.above if value <= voters.threshold else 2)
                voters = voters._replace(threshold=float(value))
            fitted.append((voters, rule))
        self._fitted = fitted

    def close(self) -> None:
        """Stop the threads and free the graphs."""
        self._closed = True
        self._pool.shutdown()
        self._side_by_side, self.sessions, self._cutter, self.segmenter = [], [], None, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def segmenter(self) -> Sessions | None:
        """Loaded when it is first needed."""
        graph = self.bundle.segmenter
        return open_graph(self.bundle, graph, self._backend, self.threads_per_graph) if graph else None

    def classify(self, picture: Source) -> Result:
        """Classify a path, a file's bytes, a PIL image or an RGB array. A bad picture gives a result too."""
        return self._classify(picture).result

    def classify_many(self, pictures: Iterable[Source]) -> Iterator[Result]:
        """Results in input order, from all threads. Folders are walked. Memory stays flat."""
        return self._many(self.classify, pictures)

    def explain(self, picture: Source) -> "Explanation":
        """The result, with the lesion's outline and a picture of what the members saw."""
        from .explanation import Explanation, explained

        result, loaded, outputs, outline = self._classify(picture)
        if loaded is None:
            return Explanation(result)
        try:
            outline = outline or (self.segmenter.run(loaded.pixels) if self.segmenter else None)
            return explained(self, picture, result, loaded, outputs, outline)
        except (PictureError, BackendError) as error:
            return Explanation(self._failure(result.path, error, result.timing_ms))

    def explain_many(self, pictures: Iterable[Source]) -> Iterator["Explanation"]:
        """As `classify_many`."""
        return self._many(self.explain, pictures)

    def _many(self, answer: Callable[[Source], T], pictures: Iterable[Source]) -> Iterator[T]:
        sources = walked([pictures] if isinstance(pictures, str | os.PathLike) else pictures)
        if self._lanes == 1:
            yield from map(answer, sources)
            return
        pending: deque[Future[T]] = deque()
        try:
            for source in sources:
                # The caller's iterator may close or reuse an image or array once we ask for the next.
                kept = source if isinstance(source, str | bytes | os.PathLike) else _copied(source)
                pending.append(self._pool.submit(answer, kept))
                if len(pending) > 2 * self._lanes:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def decide(
        self,
        path: str | None,
        outputs: Sequence[Output],
        timing: dict[str, float],
        modality: str | None = None,
    ) -> Result:
        """The vote on one output for each member, or for the first alone."""
        voters = self._fitted[self.bundle.modality_index(modality)][0].first(len(outputs))
        scores = calibrated(np.array([[output.scores for output in outputs]]), voters)
        decision = vote(scores, voters, self.vote)
        classes = self.bundle.classes
        choices = [classes[index] for index in decision.ballots[0].argmax(axis=1)]
        label = classes[decision.scores[0].argmax()]

        def by_class(values: np.ndarray) -> dict[str, float]:
            return dict(zip(classes, values.astype(float).round(6).tolist(), strict=True))

        return Result(
            path,
            "ok",
            label=label,
            name=self.bundle.names[label],
            votes={
                c: choices.count(c) for c in sorted(choices, key=lambda c: (-choices.count(c), c != label))
            },
            probabilities=by_class(decision.probabilities[0]),
            malignancy=round(float(decision.malignancy[0]), 6),
            refer=bool(decision.refer[0]),
            members=[
                MemberResult(member.name, choice, by_class(shares), output.backend, round(output.ms, 3))
                for member, choice, shares, output in zip(
                    self.members, choices, scores[0], outputs, strict=False
                )
            ],
            timing_ms=timing,
            modality=modality,
            threshold=voters.threshold,
            model=self.bundle.model,
        )

    def _chosen(self, names: Sequence[str] | None) -> list[Graph]:
        if names is None:
            return self.bundle.members
        known = [member.name for member in self.bundle.members]
        listed = names.split(",") if isinstance(names, str) else names
        wanted = {_one_of(known, name.strip(), "member") for name in listed}
        if not wanted:
            raise SkinedgeError(f"expected one member or more of {', '.join(known)}")
        return [member for member in self.bundle.members if member.name in wanted]

    def _failure(self, path: str | None, error: Exception, timing: dict[str, float]) -> Result:
        code = "model_failed" if isinstance(error, BackendError) else getattr(error, "code", "unreadable")
        return Result(path, "error", str(error), timing_ms=timing, reason_code=code, model=self.bundle.model)

    def _classify(self, source: Source) -> _Judged:
        if self._closed:
            raise SkinedgeError("this classifier is closed")
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        timing: dict[str, float] = {}
        with self._slots:
            start = time.perf_counter()
            try:
                picture = load(source, self.bundle.input_size)
                timing["decode"] = round((time.perf_counter() - start) * 1000, 3)
                judged = self._judge(path, picture, timing)
            except (PictureError, BackendError) as error:
                judged = _Judged(self._failure(path, error, timing))
            timing["total"] = round((time.perf_counter() - start) * 1000, 3)
        return judged

    def _judge(self, path: str | None, picture: Picture, timing: dict[str, float]) -> _Judged:
        bundle, modality = self.bundle, None

        def refused(code: str, reason: str) -> _Judged:
            result = Result(path, "unusable", reason, timing_ms=timing, reason_code=code)
            return _Judged(replace(result, modality=modality, model=bundle.model))

        def run(graphs: Sequence[Sessions]) -> list[Output]:
            outputs = self._run(graphs, picture.pixels, outline.extra if outline else None)
            timing.update({s.graph.name: round(o.ms, 3) for s, o in zip(graphs, outputs, strict=True)})
            return outputs

        if self._gated and picture.short_side < MIN_SIDE:
            reason = (
                f"too small: its short side has {picture.short_side} pixels, and needs {MIN_SIDE} or more"
            )
            return refused("too_small", reason)
        outline = self._cutter.run(picture.pixels) if self._cutter else None
        if outline:
            timing["segmenter"] = round(outline.ms, 3)
        count = len(self.members)
        members, gate = self._side_by_side[:count], self._side_by_side[count:]
        at_once = 1 if any(rule for _, rule in self._fitted) else count
        outputs = run(members[:at_once] + gate)
        if gate:
            seen = outputs.pop()
            index = int(seen.extra.argmax()) if seen.extra is not None else 0
            verdict = seen.scores.argmax() if self._gated else 0
            if len(bundle.modalities) > 1 or not verdict:
                modality = bundle.modalities[index].name
            if verdict:
                return refused(bundle.reason_codes[verdict - 1], bundle.refusals[verdict - 1])
        if at_once < count:
            voters, rule = self._fitted[bundle.modality_index(modality)]
            first = calibrated(outputs[0].scores[None, None], voters.first(1))[0]
            if not (rule and settles(first, rule, voters.malignant)[0]):
                outputs += run(members[at_once:])
        return _Judged(self.decide(path, outputs, timing, modality), picture, outputs, outline)

    def _run(self, graphs: Sequence[Sessions], pixels: Pixels, cut_out: Pixels | None) -> list[Output]:
        """This thread, and any that is idle, each take the next graph that is waiting."""
        waiting = iter(graphs)
        outputs: dict[Sessions, Output] = {}

        def work() -> None:
            for sessions in waiting:
                cut = cut_out if sessions.graph.segmented else None
                outputs[sessions] = sessions.run(pixels if cut is None else cut)

        helpers = [self._pool.submit(work) for _ in range(min(self._lanes, len(graphs)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [outputs[sessions] for sessions in graphs]


_CLASSIFIERS: weakref.WeakSet[Classifier] = weakref.WeakSet()


def _after_fork() -> None:
    for classifier in _CLASSIFIERS:
        classifier._start_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _copied(source: Source) -> Source:
    with suppress(OSError, ValueError, AttributeError):  # Classifying it will tell what is wrong with it.
        return source.copy()  # type: ignore[union-attr]
    return source


def _one_of(choices: Sequence[str], value: str, what: str) -> str:
    if value not in choices:
        raise SkinedgeError(f"unknown {what} {value!r}: expected one of {', '.join(choices)}")
    return value


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
