# Four convolutions on DVS-Gesture's whole 128 × 128 × 2 picture. It has not been run on
# DVS-Gesture: the shapes are checked, but the recipe is a guess from nmnist-conv.yaml.
name: dvs-gesture-conv
data:
  source: dvs_gesture
  steps: 50
  dt: 0.03
  binary: true
  augment: {time_shift: 3, channel_shift: 8}  # no flip: it would turn a left hand into a right one
model:
  layers:
    - {conv: {channels: 32, kernel: 3, padding: 1}, pool: {size: 2}, beta: 0.8}
    - {conv: {channels: 32, kernel: 3, padding: 1}, pool: {size: 2}, beta: 0.8}
    - {conv: {channels: 64, kernel: 3, padding: 1}, pool: {size: 2}, beta: 0.8}
    - {conv: {channels: 64, kernel: 3, padding: 1}, pool: {size: 2}, beta: 0.8}
    - {size: 256, recurrent: full}
train:
  epochs: 40
  batch_size: 16
