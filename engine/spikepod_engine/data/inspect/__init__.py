"""Describes a source to its user."""
