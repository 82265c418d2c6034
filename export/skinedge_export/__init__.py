"""Training, exporting and evaluating skinedge models. Devices need none of it."""
