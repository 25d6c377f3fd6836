# Decodes a rat's place on a linear track from 31 hippocampal units (nelpy/example-data).
# The source has a row for each spike (time_s, unit), and the targets one for each place seen
# (time_s, x_px, y_px).
name: rat-track
task: regression
data:
  source: spikes.csv
  targets: position.csv
  dt: 0.1
  steps: 100
  stride: 10
  test: 0.2
model:
  layers:
    - {size: 128, recurrent: full, beta: 0.9}
  readout: {reduce: none, beta: 0.9, normalize: true, skip_steps: 20}
train: {epochs: 30}
