"""A training run: the loop, its objective, and the files that it writes."""
