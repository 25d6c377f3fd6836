# Five convolutions with the default neurons and recipe, on the recordings of nmnist-conv.yaml.
# docs/conv.md has the accuracy.
name: nmnist-deep
data:
  source: nmnist-1100.zip
  steps: 15
  binary: true
model:
  layers:
    - {conv: {channels: 16, kernel: 5}, pool: {size: 2}}
    - {conv: {channels: 32, kernel: 3}}
    - {conv: {channels: 32, kernel: 3, padding: 1}, pool: {size: 2}}
    - {conv: {channels: 64, kernel: 3, padding: 1}}
    - {conv: {channels: 64, kernel: 3, padding: 1}, pool: {size: 2}}
