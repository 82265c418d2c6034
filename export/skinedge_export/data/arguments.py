"""The data arguments of the Python API, as the readers take them."""

import os
from collections.abc import Sequence
from pathlib import Path

from .samples import DataOptions

PathLike = str | os.PathLike[str]
Folders = PathLike | Sequence[PathLike]


def as_folders(data: Folders) -> list[Path]:
    return [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))


def as_names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def as_options(
    labels: PathLike | None,
    split: PathLike | None,
    label_column: str | None,
    id_column: str | None,
    malignant: Sequence[str] | None,
) -> DataOptions:
    labels, split = (Path(table) if table else None for table in (labels, split))
    return DataOptions(labels, split, label_column, id_column, malignant and as_names(malignant))
