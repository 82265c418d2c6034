"""A classifier's threads, and the limit on the pictures that it has in hand."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from .errors import SkinedgeError

S = TypeVar("S")
T = TypeVar("T")


class Forkable(Protocol):
    def after_fork(self) -> None:
        """Called in a child process, which has none of its parent's other threads."""


FORKABLE: weakref.WeakSet[Forkable] = weakref.WeakSet()


def _after_fork() -> None:
    for each in FORKABLE:
        each.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    def __init__(self, count: int) -> None:
        self._count, self._closed = count, False
        self.after_fork()
        FORKABLE.add(self)

    def after_fork(self) -> None:
        self._pool = ThreadPoolExecutor(self._count, "skinedge")
        self._slots = threading.Semaphore(self._count)
        self._busy: set[int] = set()
        self._closing = threading.Lock()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Around the work on one picture. Callers beyond `count` wait, which bounds the memory."""
        with self._slots:
            self._expect_open()
            self._busy.add(caller := threading.get_ident())
            try:
                yield
            finally:
                self._busy.discard(caller)

    def share(self, function: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """Within a slot, map over a few items. This thread, and one for each free slot, take them in turn."""
        waiting, results = enumerate(items), {}

        def work() -> None:
            for index, item in waiting:
                results[index] = function(item)

        free = self._count - len(self._busy)
        helpers = [self._pool.submit(work) for _ in range(min(free, len(items) - 1))]
        try:
            work()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return [results[index] for index in range(len(items))]

    def stream(
        self, function: Callable[[S], T], items: Iterable[S], own: Callable[[S], S | None] = lambda item: item
    ) -> Iterator[T]:
        """Map over any number of items, in order, with a few under way.

        `own` gives an item in a form that lasts after the next is asked for, or None if it cannot wait.
        """
        if self._count == 1:
            yield from map(function, items)
            return
        pending: deque[Future[T]] = deque()
        try:
            for item in items:
                self._expect_open()
                kept = own(item)
                pending.append(self._pool.submit(function, item if kept is None else kept))
                while len(pending) > (0 if kept is None else 2 * self._count):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def close(self) -> None:
        with self._closing:
            self._closed = True
            for _ in range(self._count):
                self._slots.acquire()
            self._slots.release(self._count)
            self._pool.shutdown()

    def _expect_open(self) -> None:
        if self._closed:
            raise SkinedgeError("this classifier is closed")
