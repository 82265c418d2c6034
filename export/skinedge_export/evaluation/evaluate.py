"""`evaluate` and `rank`: the Python form of `skinedge evaluate`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from skinedge import Classifier
from skinedge.errors import SkinedgeError

from .. import storage
from ..data import seen
from ..data.arguments import PathLike, as_folders, as_names, as_options
from ..data.dataset import DataOptions, Dataset, for_evaluation
from .predictions import HEADER_START, as_csv
from .ranking import ranked
from .subgroups import chosen
from .summary import measure


def evaluate(
    data: PathLike | Sequence[PathLike],
    bundle: PathLike | Classifier | None = None,
    *,
    labels: PathLike | None = None,
    split: PathLike | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
    malignant: Sequence[str] | None = None,
    by: Sequence[str] = (),
    prevalence: float | None = None,
    report: PathLike | None = None,
    predictions: PathLike | None = None,
) -> dict[str, Any]:
    """Measure a model on labelled pictures, leaving out those that it was trained or tuned on.

    Args:
        data: A data set's folder, or several.
        bundle: A bundle's folder, or a `Classifier` with the threshold, vote and gate to measure.
            The default is the shipped model.
        labels: The table of labels. The default is the data's own tables, or its class folders.
        split: A table that gives each picture's part. Only the test part is measured.
        label_column: The heading of the column of classes, where it is not recognised.
        id_column: The heading of the column of file names, where it is not recognised.
        malignant: Every malignant class. The default is the model's and the well-known ones.
        by: Columns to give subgroups for, which may be "source" and "modality". "A,B" crosses two.
        prevalence: The share of malignant lesions, between 0 and 1, for the predictive values.
        report: An HTML file to write.
        predictions: A CSV file to write, with a row for each picture.

    Returns:
        What `skinedge evaluate --format json` prints. `result["overall"]["referral_sensitivity"]`, like
        every measure, has a `value` and the `low` and `high` ends of its 95% confidence interval.

    Raises:
        SkinedgeError: For data, a bundle or an argument that cannot be used.
    """
    folders, by = as_folders(data), as_names(by)
    options = as_options(labels, split, label_column, id_column, malignant)
    inputs = [*folders, *filter(None, [options.labels, options.split])]
    _check_prevalence(prevalence)
    if report:
        _check_output(Path(report), "--report", (".html", ".htm"))
    if predictions:
        _check_output(Path(predictions), "--predictions", (".csv",))
        _check_no_input(Path(predictions), inputs)
    with _opened(bundle) as classifier:
        dataset = _read(folders, options, classifier)
        samples = seen.unseen(dataset.samples, classifier.bundle, dataset.findings)
        if not samples:
            raise SkinedgeError("\n".join(["no picture is left to evaluate", *dataset.findings.lines()]))
        left_out = len(dataset.samples) - len(samples)
        evaluation = measure(
            samples, classifier, dataset.findings, by=by, prevalence=prevalence, in_training=left_out
        )
    if predictions:
        columns = [column for columns in chosen(by, samples).values() for column in columns]
        storage.write(Path(predictions), as_csv(evaluation.cases, classifier.bundle.classes, columns))
    if report:
        from .page import page  # Matplotlib is slow to import.

        storage.write(Path(report), page(evaluation, classifier.bundle, inputs))
    return evaluation.summary


def rank(
    data: PathLike | Sequence[PathLike],
    bundles: Sequence[PathLike | Classifier],
    *,
    labels: PathLike | None = None,
    split: PathLike | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
    malignant: Sequence[str] | None = None,
    by: Sequence[str] = (),
    prevalence: float | None = None,
    cost_weight: float = 0.1,
) -> dict[str, Any]:
    """Rank models of the same classes, on the pictures that none of them was trained or tuned on.

    `cost_weight`, from 0 to 1, is the weight of size and time against quality. The other arguments are
    `evaluate`'s. The result's `ranking` lists the models from the best down, each with its `evaluation`.
    """
    _check_prevalence(prevalence)
    if isinstance(bundles, str) or not bundles or not 0 <= cost_weight <= 1:
        raise SkinedgeError(
            f"expected a list of bundles and a cost weight from 0 to 1, got {bundles}, {cost_weight}"
        )
    with ExitStack() as stack:
        classifiers = [stack.enter_context(_opened(bundle)) for bundle in bundles]
        options = as_options(labels, split, label_column, id_column, malignant)
        dataset = _read(as_folders(data), options, *classifiers)
        return ranked(dataset.samples, dataset.findings, classifiers, cost_weight, as_names(by), prevalence)


def _opened(bundle: PathLike | Classifier | None) -> AbstractContextManager[Classifier]:
    return nullcontext(bundle) if isinstance(bundle, Classifier) else Classifier(bundle)


def _read(folders: list[Path], options: DataOptions, *classifiers: Classifier) -> Dataset:
    # A model without a malignant class was never told which are, so it says nothing of its classes.
    bundles = [classifier.bundle for classifier in classifiers if classifier.bundle.malignant]
    return for_evaluation(
        folders,
        options,
        known_classes=[label for bundle in bundles for label in bundle.classes],
        known_malignant=[label for bundle in bundles for label in bundle.malignant],
    )


def _check_prevalence(prevalence: float | None) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise SkinedgeError(f"expected a prevalence between 0 and 1, such as 0.02 for 2%, got {prevalence:g}")


def _check_output(path: Path, option: str, suffixes: tuple[str, ...]) -> None:
    """Before the pictures are classified, which can take minutes."""
    if path.suffix.lower() not in suffixes:
        raise SkinedgeError(f"expected a name that ends in {suffixes[0]} for {option}, got {path}")
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise SkinedgeError(f"cannot write {path}, the file of {option}")


def _check_no_input(path: Path, inputs: list[Path]) -> None:
    within = any(path.resolve().is_relative_to(given.resolve()) for given in inputs)
    if within and path.exists() and not path.read_bytes().startswith(HEADER_START.encode()):
        raise SkinedgeError(f"{path} is one of the data's own tables: choose another name for --predictions")
