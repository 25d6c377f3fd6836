"""What `spikepod bench` times."""
