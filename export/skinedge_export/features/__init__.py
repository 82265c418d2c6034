"""Handcrafted features: filters, descriptors, their selection, and the classifiers that judge them."""
