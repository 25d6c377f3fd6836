"""Stored files: uploads, datasets and their removal."""
