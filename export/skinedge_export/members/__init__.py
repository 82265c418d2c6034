"""The kinds of graph in a bundle. Each is a module with the same two functions.

`train(settings, job)` gives a `Record`. A member's holds its logits for the validation pictures, under
"validation". `graph(settings, record, int8)` gives a function from one uint8 picture to its logits or,
for the gate, its scores.
"""

from types import ModuleType

from ..recipe import Member
from . import cnn, gate, handcrafted

KINDS = {"cnn": cnn, "handcrafted": handcrafted, "gate": gate}


def module_of(settings: Member) -> ModuleType:
    return KINDS[settings.kind]
