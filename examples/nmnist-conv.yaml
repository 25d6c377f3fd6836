# Event-camera digits through two convolutions, from a zip of Train/<digit>/<n>.bin and
# Test/<digit>/<n>.bin. Run on 1,000 training and 100 test recordings of N-MNIST (Orchard, Jayawant,
# Cohen and Thakor 2015, CC BY-SA 4.0), the subset in bamsumit/slayerPytorch; docs/conv.md has the
# accuracy. Put the zip beside this file, or add `--set data.source=PATH`; `nmnist` is the whole set.
name: nmnist-conv
data:
  source: nmnist-1100.zip
  validation: 0  # learn from all, and keep the last epoch; set 0.2 while you try other recipes
  steps: 30
  dt: 0.01
  binary: true
  augment: {channel_shift: 2}
model:
  layers:
    - {conv: {channels: 16, kernel: 5, padding: 2}, pool: {size: 2}, beta: 0.8, dropout: 0}
    - {conv: {channels: 32, kernel: 3, padding: 1}, pool: {size: 2}, beta: 0.8, dropout: 0}
train:
  epochs: 15
  batch_size: 32
  lr: 0.004
