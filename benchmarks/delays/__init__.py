"""What delays cost, and what they learn. `docs/delays.md` has the tables."""
