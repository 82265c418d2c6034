"""A perceptual hash that survives flips, quarter turns, resizing and resaving, and a search for near ones.

The hash is the signs of 192 cosine coefficients of the picture's texture. The usual hash of its brightness
would not do: to that, all small dark spots on plain skin are one picture. A flip or a turn only inverts and
permutes the bits. The whole frame is hashed, so that `seen.txt` does not depend on how borders are trimmed.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skinedge.decode import decode
from skinedge.picture import as_picture_errors

BYTES = 24
MAX_DISTANCE = 30  # Bits in which two copies may differ. Unrelated pictures differ in about 96.

_SIDE = 64
_ORDERS = np.arange(16)
_COSINES = np.cos(np.outer(_ORDERS, np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
_KEPT = np.maximum.outer(_ORDERS, _ORDERS) >= 8
_TRANSPOSED = (np.cumsum(_KEPT).reshape(_KEPT.shape) - 1).T[_KEPT]
_ODD_ROW, _ODD_COLUMN = (orders % 2 == 1 for orders in np.nonzero(_KEPT))
_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_ROUNDS, _MOST_COMPARED = 60, 8


def _gaussian(sigma: float) -> NDArray[np.float64]:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(_SIDE), np.arange(_SIDE)) / sigma) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


_FINE, _WIDE = _gaussian(2), _gaussian(3)


def hash_and_colour(file: bytes) -> tuple[bytes | None, tuple[int, ...]]:
    """Its hash, or None if it has too little detail to be told from others, and its mean colour."""
    with as_picture_errors():
        image, (width, height) = decode(file, (2 * _SIDE, 2 * _SIDE))
        image = image if image.mode == "RGB" else image.convert("RGB")
        scale = round(width / image.width)  # A reduced JPEG's last row and column are only partly there.
        box = (0, 0, min(width / scale, image.width), min(height / scale, image.height))
        grey = np.asarray(image.convert("F").resize((_SIDE, _SIDE), Image.Resampling.HAMMING, box))
        colour = tuple(image.reduce(image.size).tobytes())
    texture = grey - _FINE @ grey @ _FINE.T
    texture /= _WIDE @ abs(texture) @ _WIDE.T + 1.5  # So that faint skin counts as much as a sharp edge.
    coefficients = (_COSINES @ texture @ _COSINES.T)[_KEPT]
    detailed = (abs(coefficients) > 0.01).mean() > 0.6
    return np.packbits(coefficients > 0).tobytes() if detailed else None, colour


def distance(one: bytes, other: bytes) -> int:
    """The fewest bits in which they differ, however one is flipped or turned."""
    return int(_ONES[_orientations(_as_rows([one])) ^ _as_rows([other])].sum(axis=1).min())


def matches(hashes: Sequence[bytes], known: Sequence[bytes]) -> set[tuple[int, int]]:
    """Indices (i, j) such that hashes[i], flipped or turned in some way, is near known[j].

    Each round compares only those that agree in three bytes drawn at random (locality-sensitive hashing),
    and only a few of them, so the time grows with the number of hashes and not with its square.
    """
    if not (hashes and known):
        return set()
    queries, targets = _orientations(_as_rows(hashes)), _as_rows(known)
    by_byte = np.ascontiguousarray(queries.T)
    random, present = np.random.RandomState(0), np.zeros(1 << 24, bool)
    found: set[tuple[int, int]] = set()
    for _ in range(_ROUNDS):
        chosen = random.choice(BYTES, 3, replace=False)
        asked, keys = _keys(by_byte[chosen]), _keys(targets.T[chosen])
        present[keys] = True
        rows = np.flatnonzero(present[asked])
        present[keys] = False
        order = np.argsort(keys, kind="stable")
        first, last = (np.searchsorted(keys[order], asked[rows], side) for side in ("left", "right"))
        for step in range(min(_MOST_COMPARED, (last - first).max(initial=0))):
            i, j = rows[first + step < last], order[first[first + step < last] + step]
            if hashes is known:
                i, j = i[i % len(hashes) != j], j[i % len(hashes) != j]
            near = _ONES[queries[i] ^ targets[j]].sum(axis=1) <= MAX_DISTANCE
            found.update(zip((i[near] % len(hashes)).tolist(), j[near].tolist(), strict=True))
    return found


def _as_rows(hashes: Sequence[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, BYTES)


def _keys(three: NDArray[np.uint8]) -> NDArray[np.int32]:
    return three[0].astype(np.int32) << 16 | three[1].astype(np.int32) << 8 | three[2]


def _orientations(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The hashes of the eight flips and turns, one block of rows after another."""
    transposed = np.packbits(np.unpackbits(rows, axis=1)[:, _TRANSPOSED], axis=1)
    flips = np.packbits([np.zeros_like(_ODD_ROW), _ODD_ROW, _ODD_COLUMN, _ODD_ROW ^ _ODD_COLUMN], axis=1)
    return np.concatenate([turned ^ flip for turned in (rows, transposed) for flip in flips])
