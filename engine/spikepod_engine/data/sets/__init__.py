"""Splits a source into sets, and cuts batches from them."""
