"""The runtimes that can run a graph, behind one contract: `Session`."""
