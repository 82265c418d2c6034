"""Writing so that a kill or a full disk leaves what was there before."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from skinedge.errors import SkinedgeError

Arrays = dict[str, np.ndarray]
T = TypeVar("T")


def prefixed(prefix: str, named: dict[str, T]) -> dict[str, T]:
    return {f"{prefix}/{name}": value for name, value in named.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    """The reverse of `prefixed`."""
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def write(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@dataclass
class Record:
    """Named arrays and JSON facts in one safetensors file: data only, never code."""

    arrays: Arrays
    facts: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        arrays = {name: np.array(array, order="C") for name, array in self.arrays.items()}
        write(path, safetensors.numpy.save(arrays, {"facts": json.dumps(self.facts)}))

    @classmethod
    def load(cls, path: Path) -> "Record":
        try:
            with safe_open(path, "np") as file:
                return cls(
                    {name: file.get_tensor(name) for name in file.keys()},  # noqa: SIM118
                    json.loads(file.metadata()["facts"]),
                )
        except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
            raise SkinedgeError(f"{path} is missing or damaged: {error}") from error
