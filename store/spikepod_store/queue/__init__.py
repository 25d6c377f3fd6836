"""Jobs: who runs what, under which lease, and what each has produced."""
