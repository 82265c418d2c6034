"""`--predictions`: a CSV row for each picture, with its truth beside the model's answer."""

import csv
import io
from collections.abc import Sequence

from skinedge.report import as_cell

from .cases import Case

HEADER_START = "path,source,lesion,true_label,"
_OF_RESULT = (
    "status",
    "reason",
    "reason_code",
    "label",
    "malignancy",
    "threshold",
    "refer",
    "modality",
    "model",
)


def as_csv(cases: Sequence[Case], classes: Sequence[str], columns: Sequence[str]) -> str:
    """`columns` are copied from the data's tables. Lesions are numbered in the order of the rows."""
    text = io.StringIO()
    lesions: dict[object, int] = {}
    table = csv.writer(text)
    for index, case in enumerate(cases):
        sample, result = case.sample, case.result
        row = {
            "path": str(sample.path),
            "source": sample.source,
            "lesion": lesions.setdefault(sample.lesion or sample.path, len(lesions) + 1),
            "true_label": sample.label,
            "true_malignant": sample.malignant,
            "true_modality": sample.modality,
            **{key: getattr(result, key) for key in _OF_RESULT},
            **{f"p_{label}": result.probabilities.get(label) for label in classes},
        }
        row |= {column: sample.value(column) for column in columns if column not in row}
        if not index:
            table.writerow(map(as_cell, row))
        table.writerow(map(as_cell, row.values()))
    return text.getvalue()
