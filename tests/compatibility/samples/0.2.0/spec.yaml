version: 1
name: sample
tags: []
seed: 0
task: classification
data:
  time_unit: null
  time_zero: auto
  sample_rate: null
  columns: null
  roles: null
  label_column: null
  axes: null
  pattern: null
  chip: null
  audio:
    bands: 40
    levels: 4
    max_hz: 4000.0
    causal: false
    noise_floor_db: -55.0
  source: sha256:5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb
  targets: null
  test: null
  validation: 0.25
  group_by: null
  split_seed: 0
  steps: 12
  stride: null
  variable_length: false
  standardize_targets: true
  dt: 0.001
  resample: false
  channels: 8
  sensor: null
  crop: null
  pool: 2
  binary: false
  coding: rate
  augment: null
model:
  layers:
  - size: 6
    neuron: cuba
    recurrent: full
    beta: 0.95
    alpha: 0.8
    tau:
    - 5.0
    - 25.0
    tau_adapt:
    - 60.0
    - 300.0
    threshold: 1.0
    reset: zero
    bias: true
    learn_dynamics: true
    dropout: 0.15
  - size: 5
    neuron: lif
    recurrent: self
    beta: 0.95
    alpha: 0.8
    tau:
    - 5.0
    - 25.0
    tau_adapt:
    - 60.0
    - 300.0
    threshold: 0.5
    reset: zero
    bias: true
    learn_dynamics: false
    dropout: 0.15
  - size: 4
    neuron: adlif
    recurrent: none
    beta: 0.95
    alpha: 0.8
    tau:
    - 5.0
    - 25.0
    tau_adapt:
    - 60.0
    - 300.0
    threshold: 1.0
    reset: zero
    bias: true
    learn_dynamics: false
    dropout: 0.15
  readout:
    kind: leaky
    beta: 0.95
    reduce: mean
    normalize: false
    skip_steps: 0
    population: 1
    threshold: 1.0
    reset: subtract
  surrogate:
    kind: fast_sigmoid
    slope: 5.0
  layer_delay: 0
sparsity:
  grad_threshold: 0.9
  grad_warmup: 0
  max_activity: null
  max_inputs: null
train:
  epochs: 2
  batch_size: 4
  shuffle: true
  optimizer: adamw
  lr: 0.002
  weight_decay: 0.0
  schedule: cosine
  clip: 1.5
  loss: cross_entropy
  rate_penalty: 1.0
  target_rate: 0.2
  precision: float32
  init: null
resources:
  backend: cpu
  devices: 1
  replicas: 1
  threads: 1
  partition: null
  priority: 0
  max_time: null
