"""`train` and `calibrate`, as programs and the commands call them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from skinedge.errors import SkinedgeError

from . import comparison, cross_validation
from .data.arguments import Folders, PathLike, as_folders, as_options
from .recalibration import recalibrate
from .run import SENSITIVITY, Run
from .training import pipeline
from .training.request import Log, Request


def train(
    data: Folders,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    start_from: PathLike | None = None,
    sensitivity: float | None = None,
    epochs: int | None = None,
    changes: Mapping[str, object] | None = None,
    members: Sequence[str] = (),
    negatives: Folders = (),
    clinical: Folders = (),
    weights: PathLike | None = None,
    licence: str | None = None,
    labels: PathLike | None = None,
    split: PathLike | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
    malignant: Sequence[str] | None = None,
    folds: int | None = None,
    log: Log = tqdm.write,
) -> dict[str, Any]:
    """Train an ensemble, or fine-tune one, and write a run. The same call goes on where it was stopped.

    Args:
        data: A data set's folder, or several.
        out: The run's folder.
        recipe: A built-in recipe's name or a TOML file. The default is the starting run's, or "default".
        start_from: A run to fine-tune, or "shipped".
        sensitivity: What the referral threshold is fitted to. The default is 0.95.
        epochs: Replaces the members' epochs.
        changes: Keys of the recipe to set, as in {"mobilenetv2.epochs": 3}.
        members: Train only these members, or "gate" or "segmenter".
        negatives: Folders of pictures for the gate to refuse.
        clinical: Folders of clinical photos, for a dermoscopy model's gate to refuse.
        weights: A folder of ImageNet weights. The default is to download them.
        licence: The model's licence. That of a starting run holds too.
        labels: The table of labels. The default is the data's own tables, or its class folders.
        split: A table with the columns image_id and split.
        label_column: The heading of the column of classes, where it is not recognised.
        id_column: The same for the column of file names.
        malignant: Every malignant class. The default is the well-known names.
        folds: Cross-validate instead: train and evaluate this many runs, inside `out`.
        log: Is called with each line of progress.

    Returns:
        `finished`, which is false while graphs remain that `members` left out. After fine-tuning,
        `comparison` has the figures `before` and `after` on held-out pictures. With `folds`, `folds` has
        each one's evaluation.
    """
    request = Request(
        _folders(data),
        Path(out),
        as_options(labels, split, label_column, id_column, malignant),
        None if recipe is None else os.fspath(recipe),
        epochs,
        {key: _as_toml(value) for key, value in (changes or {}).items()},
        _folders(negatives),
        _folders(clinical),
        members,
        None if weights is None else Path(weights),
        licence,
        None if start_from is None else Run.named(start_from),
        None if sensitivity is None else _checked(sensitivity),
    )
    if folds:
        return {
            "finished": True,
            "comparison": None,
            "folds": cross_validation.cross_validate(request, folds, log),
        }
    finished = pipeline.train(request, log)
    compared = comparison.of_fine_tuning(finished, request.start) if finished and request.start else None
    return {"finished": finished is not None, "comparison": compared}


def calibrate(
    data: Folders,
    out: PathLike,
    *,
    start_from: PathLike = "shipped",
    sensitivity: float = SENSITIVITY,
    labels: PathLike | None = None,
    split: PathLike | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
    malignant: Sequence[str] | None = None,
    log: Log = tqdm.write,
) -> dict[str, Any]:
    """Fit a model's calibration and referral threshold to your pictures, with no training, and write a run.

    The arguments are `train`'s. A modality with too few malignant lesions keeps what it had.

    Returns:
        The number of `pictures`, and the figures `before` and `after`, out of fold: `sensitivity` and
        `specificity`, each with its `value`, `low` and `high`; `auc`; and `balanced_accuracy`.
    """
    options = as_options(labels, split, label_column, id_column, malignant)
    return recalibrate(_folders(data), Run(out), Run.named(start_from), options, _checked(sensitivity), log)


def _checked(sensitivity: float) -> float:
    if not 0.5 <= sensitivity < 1:
        raise SkinedgeError(f"expected a sensitivity from 0.5 to below 1, such as 0.95, got {sensitivity:g}")
    return sensitivity


def _folders(given: Folders) -> list[Path]:
    folders = as_folders(given)
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise SkinedgeError(f"{missing[0]} is not a folder")
    return folders


def _as_toml(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
