"""Accuracy against density, and how lists of synapses scale. They write docs/sparse.md's tables."""
