"""The kinds of graph in a bundle. Each is a module with the same two functions.

`train(settings, job)` gives a `Record`. A member's holds its logits for the validation pictures, under
"validation". `graph(settings, record, int8)` gives a `Graph`, whose "scores" are a member's logits, the
gate's verdict, or the segmenter's probabilities.
"""

from types import ModuleType

from ..features.filters import filtered
from ..recipe import Trained
from ..storage import Record
from . import cnn, features, gate, segmenter
from .job import Graph

KINDS = {"cnn": cnn, "features": features, "handcrafted": features, "gate": gate, "segmenter": segmenter}


def module_of(settings: Trained) -> ModuleType:
    return KINDS[settings.kind]


def graph_of(settings: Trained, record: Record, int8: bool) -> Graph:
    """With its filters ahead of it."""
    graph: Graph = module_of(settings).graph(settings, record, int8)
    return lambda picture: graph(filtered(picture, settings.filters))
