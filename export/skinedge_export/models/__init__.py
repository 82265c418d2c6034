"""The kinds of graph in a bundle. Each is a module with the function `graph(settings, record, int8)`.

A graph's "scores" are a member's logits, the gate's verdict, or the segmenter's probabilities. A member's
module also has `embedding(settings, record, int8)`: what its last layer, the head, reads.
"""

from types import ModuleType

from ..recipe import Trained
from ..storage import Record
from . import cnn, features, gate, segmenter
from .base import Graph

__all__ = ["KINDS", "Graph", "graph_of"]

KINDS: dict[str, ModuleType] = {
    "cnn": cnn,
    "features": features,
    "handcrafted": features,
    "gate": gate,
    "segmenter": segmenter,
}


def graph_of(settings: Trained, record: Record, int8: bool) -> Graph:
    return KINDS[settings.kind].graph(settings, record, int8)
