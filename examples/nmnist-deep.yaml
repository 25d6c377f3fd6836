# Five convolutions with the default neurons and recipe, on the recordings of nmnist-conv.yaml.
# docs/conv.md has the accuracy.
name: nmnist-deep
data:
  source: nmnist-1100.zip
  validation: 0  # learn from all, and keep the last epoch
  steps: 15
  augment: {channel_shift: 2}
model:
  layers:
    - {conv: {channels: 24, kernel: 7}, pool: {size: 2}}
    - {conv: {channels: 48, kernel: 5, padding: 2}, pool: {size: 2}}
    - {conv: {channels: 64, kernel: 3, padding: 1}}
    - {conv: {channels: 96, kernel: 3, padding: 1}}
    - {conv: {channels: 128, kernel: 3, padding: 1}, pool: {size: 2}}
