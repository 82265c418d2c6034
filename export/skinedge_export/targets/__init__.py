"""Where a bundle goes. Each target is a module with the same two functions.

`formats(asked)` gives the formats to write. `files(bundle, tflites, records, verifier)` gives the files that
lie beside the bundle's graphs, from each graph as TFLite, by name, and the `records` of its training.
"""

from . import phone, runner, web

TARGETS = {"runner": runner, "phone": phone, "web": web}
