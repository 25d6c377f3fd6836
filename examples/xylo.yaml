# Spoken digits, trained as a Xylo chip will run them. docs/chips.md has the limits and the accuracy.
# First write the manifest: python examples/digits_manifest.py ZIP
name: xylo
data:
  source: digits/manifest.csv
  audio: {bands: 16, levels: 1, range_db: 35}  # the chip has 16 inputs
  steps: 100
  dt: 0.01
model:
  layers:
    - &layer
      size: 128
      neuron: xylo
      parameters: {alpha: 0.875, beta: 0.875}  # the chip's decays are 1 − 2⁻ⁿ
      bias: false
      dropout: 0.1
    - *layer
  readout: {beta: 0.875}
  layer_delay: 1
sparsity: {grad_threshold: 0.5}
train:
  epochs: 20
  target_rate: 0.08
  rate_penalty: 0.3
  weight_bits: 8
