"""Models in the Neuromorphic Intermediate Representation."""
