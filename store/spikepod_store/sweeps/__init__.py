"""Groups of jobs with one table, and their early stopping."""
