# What runs the notebook in examples/.
.venv/bin/pip install --quiet nbclient ipykernel
