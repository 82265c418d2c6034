"""`train --folds`: grouped k-fold cross-validation. Each fold is a run of its own, measured as exported."""

import json
import os
import re
from dataclasses import replace
from typing import Any

import numpy as np

from skinedge import Classifier
from skinedge.errors import SkinedgeError
from skinedge.text import table

from . import exporting
from .data.dataset import Findings, read_datasets
from .evaluation.summary import measure
from .evaluation.tables import HEADLINE, heading
from .run import Run
from .storage import write
from .training import pipeline
from .training.request import Log, Request

SUMMARY = "folds.json"


def cross_validate(request: Request, count: int, log: Log) -> list[dict[str, Any]]:
    """Fills `request.out` with fold-N/run, fold-N/bundle and every fold's evaluation. Returns those."""
    if request.members or request.start:
        raise SkinedgeError("--folds cannot be combined with --member or --start-from")
    for name in os.listdir(request.out) if request.out.exists() else ():
        if not re.fullmatch(rf"fold-\d+|{SUMMARY}|\..*", name):
            raise SkinedgeError(f"{request.out} holds more than folds ({name}): choose another --out")
    summaries = []
    for index in range(count):
        log(f"Fold {index + 1} of {count}.")
        folder = request.out / f"fold-{index + 1}"
        run = Run(folder / "run")
        pipeline.train(replace(request, out=run.folder, fold=(index, count)), log)
        exporting.export(run.folder, folder / "bundle", formats=["tflite"])
        tested = {sample.path: sample.label for sample in run.samples("test")}
        samples = read_datasets(request.data, request.options, Findings())
        if run.read().recipe.binary:  # The run knows which classes the user called malignant.
            samples = [replace(s, label=tested.get(s.path.resolve(), s.label)) for s in samples]
        samples = [sample for sample in samples if sample.path.resolve() in tested]
        summaries.append(measure(samples, Classifier(folder / "bundle", gate=False)).summary)
    write(request.out / SUMMARY, json.dumps(summaries))
    return summaries


def as_table(summaries: list[dict[str, Any]]) -> str:
    values = np.array([[s["votes"][s["vote"]][key]["value"] for key in HEADLINE] for s in summaries], float)
    rows = {f"fold {index}": row for index, row in enumerate(values, 1)}
    rows |= {"mean": values.mean(axis=0), "standard deviation": values.std(axis=0, ddof=1)}
    cells = [[name, *("-" if np.isnan(x) else f"{x:.3f}" for x in row)] for name, row in rows.items()]
    return table([["", *map(heading, HEADLINE)], *cells])
