"""Finds a source's files, unpacks them, and tells each sample's label."""
