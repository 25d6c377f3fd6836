"""`spikepod report`: finds the runs (`subject`), and writes their `tables` and `figures`."""
