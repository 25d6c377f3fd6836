# The network that Finkbeiner et al. (arXiv 2311.04386) train on DVS-Gesture: 48 × 48 × 2 inputs,
# and three layers that fill one IPU at two neurons a tile. As in the paper, the input's list is
# capped: a tile cannot record the busiest steps whole. That cap, the crop, the length of a step and
# the recipe are spikepod's choices. It has not been run on DVS-Gesture.
name: paper-dvs-gesture
data:
  source: dvs_gesture
  crop: {width: 96, height: 96}
  pool: 2
  steps: 50
  dt: 0.02
  binary: true
model:
  layer_delay: 1
  layers:
    - {size: 978, beta: 0.95, reset: zero}
    - {size: 976, beta: 0.95, reset: zero}
    - {size: 976, beta: 0.95, reset: zero}
sparsity: {grad_threshold: 0.9, max_activity: 0.05, max_inputs: 400}
train: {batch_size: 48}
