# Spoken digits through two layers of 16 neurons that forget within a step or two, so that only the
# delays can relate one moment to another. docs/delays.md has the accuracy.
# First write the manifest: python examples/digits_manifest.py ZIP
name: digits-delays
data: {source: digits/manifest.csv, steps: 100, dt: 0.01}
model:
  layers:
    - {size: 16, beta: 0.2, dropout: 0, delay: {max: 24}}
    - {size: 16, beta: 0.2, dropout: 0, delay: {max: 24}}
  readout: {delay: {max: 24}}
sparsity: {grad_threshold: 0.5}
train: {epochs: 40, lr: 0.008, delay_lr: 0.1, target_rate: 0.1}
