# Decodes a monkey's hand velocity from motor cortex (Dyer et al. 2017), a trial a sample.
# The source has x_train [trial, time, unit], y_train [trial, time, 2], lengths_train, and the same
# for the test.
name: monkey-reach
task: regression
data:
  source: monkey-reach.npz
  axes: [sample, time, channel]
  steps: 14
  dt: 0.1
  variable_length: true
  augment: {drop: 0.2}
model:
  layers:
    - {size: 256, recurrent: full, beta: 0.5}
  readout: {reduce: none, beta: 0.3, normalize: true}
sparsity: {grad_threshold: 0.3}
train: {epochs: 60, batch_size: 16, target_rate: 0.15, rate_penalty: 0.1}
