"""From another tool's NIR file to a weights file and a spec.

    file ─ hdf5 ─▶ groups ─ nodes ─▶ Nodes ─ wiring ─▶ Stages ─ pathways, layers ─▶ a spec's model

`model` adds what no graph states, and writes the files.
"""
