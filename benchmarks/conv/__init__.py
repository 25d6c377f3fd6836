"""Convolutions against dense trainers: the figures of docs/conv.md."""
