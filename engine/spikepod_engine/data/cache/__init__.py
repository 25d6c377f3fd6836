"""Converts recordings to events, and bins those into steps, each once."""
