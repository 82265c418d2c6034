"""Datasets: finding, labelling, splitting, storing and varying pictures."""
