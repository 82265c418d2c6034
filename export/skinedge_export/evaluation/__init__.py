"""Measuring a bundle on labelled pictures, through the runner."""
