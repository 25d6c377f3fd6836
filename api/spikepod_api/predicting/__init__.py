"""Answers for recordings with a job's model, in children that stay warm."""
