# Labels the waves of an ECG at each step: the QT Database as level crossings (Yin et al. 2021).
# The source has x_train and x_test [sample, time, 4], and y_train and y_test [sample, time].
name: ecg
data:
  source: qtdb.npz
  steps: 1301
  dt: 0.004
model:
  layers:
    - &layer
      size: 128
      neuron: adlif
      recurrent: full
      learn_dynamics: true
      tau_adapt: [30, 300]
      dropout: 0.1
    - *layer
  readout: {reduce: none, beta: 0.72}
  surrogate: {kind: exponential, slope: 15}  # at 10, the gradient sometimes overflows within 1,301 steps
sparsity: {grad_threshold: 0.7}
train: {epochs: 100, batch_size: 8, lr: 0.01, target_rate: 0.04, rate_penalty: 0.2}
