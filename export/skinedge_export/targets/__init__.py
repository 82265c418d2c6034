"""Where a bundle goes. Each target is a module with the same two functions.

`formats(asked)` gives the formats to write. `files(bundle, graphs, records, verifier)` gives the files that
lie beside the bundle's graphs, given the `records` of its training.
"""

from . import phone, runner, web

TARGETS = {"runner": runner, "phone": phone, "web": web}
