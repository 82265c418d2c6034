"""From a picture to a result: decode, gate, members, vote."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from .backends.choose import BACKENDS, open_graph, read_graph
from .backends.session import Output, Sessions
from .bundle import Bundle, Graph
from .errors import BackendError, PictureError, SkinedgeError
from .files import walked
from .picture import MIN_SIDE, Picture, Pixels, Source, load
from .result import MemberResult, Result
from .vote import RULES, vote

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
        self._voters = self.bundle.voters(self.members)
        self.threshold = self._voters.threshold

        # Whole graphs side by side scale better than threads within one, which get only the cores left over.
        graphs = self.members + [self.bundle.gate] * gate
        self.threads_per_graph = max(1, self.threads // len(graphs))
        self._lanes = self.threads // self.threads_per_graph
        self._pool = ThreadPoolExecutor(self._lanes, "skinedge")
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
            return Explanation(Result(result.path, "error", str(error), timing_ms=result.timing_ms))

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

    def decide(self, path: str | None, outputs: Sequence[Output], timing: dict[str, float]) -> Result:
        """The vote on one output for each member."""
        scores = np.array([[output.scores for output in outputs]])
        decision = vote(scores, self._voters, self.vote)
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
                MemberResult(
                    member.name, choice, by_class(output.scores), output.backend, round(output.ms, 3)
                )
                for member, choice, output in zip(self.members, choices, outputs, strict=True)
            ],
            timing_ms=timing,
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

    def _classify(self, source: Source) -> _Judged:
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        start, timing = time.perf_counter(), {}

        def timed(stage: str) -> dict[str, float]:
            timing[stage] = round((time.perf_counter() - start) * 1000, 3)
            return timing

        try:
            picture = load(source, self.bundle.input_size)
            timed("decode")
            if self._gated and picture.short_side < MIN_SIDE:
                reason = (
                    f"too small: its short side has {picture.short_side} pixels, and needs {MIN_SIDE} or more"
                )
                return _Judged(Result(path, "unusable", reason, timing_ms=timed("total")))
            outline = self._cutter.run(picture.pixels) if self._cutter else None
            outputs = self._run(picture.pixels, outline.extra if outline else None)
        except (PictureError, BackendError) as error:
            return _Judged(Result(path, "error", str(error), timing_ms=timed("total")))
        if outline:
            timing["segmenter"] = round(outline.ms, 3)
        timing.update(
            {s.graph.name: round(output.ms, 3) for s, output in zip(self._side_by_side, outputs, strict=True)}
        )
        if self._gated and (verdict := outputs.pop().scores.argmax()):
            reason = self.bundle.refusals[verdict - 1]
            return _Judged(Result(path, "unusable", reason, timing_ms=timed("total")))
        result = self.decide(path, outputs, timing)
        timed("total")
        return _Judged(result, picture, outputs, outline)

    def _run(self, pixels: Pixels, cut_out: Pixels | None) -> list[Output]:
        """Run every graph. This thread, and any that is idle, each take the next one that is waiting."""
        waiting = deque(self._side_by_side)
        outputs: dict[Sessions, Output] = {}

        def work() -> None:
            with suppress(IndexError):
                while sessions := waiting.popleft():
                    cut = cut_out if sessions.graph.segmented else None
                    outputs[sessions] = sessions.run(pixels if cut is None else cut)

        helpers = [self._pool.submit(work) for _ in range(min(self._lanes, len(waiting)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [outputs[sessions] for sessions in self._side_by_side]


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
