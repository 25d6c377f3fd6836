# The network that Finkbeiner et al. train on SHD, as `spikepod bench` and benchmarks/ time it.
# Random spikes on 700 channels, in 20 classes, take the place of `data.source`.
data: {source: randman, steps: 100}
model:
  layers:
    - {size: 974, neuron: lif, beta: 0.95, reset: zero, dropout: 0}
    - {size: 974, neuron: lif, beta: 0.95, reset: zero, dropout: 0}
    - {size: 974, neuron: lif, beta: 0.95, reset: zero, dropout: 0}
  readout: {kind: leaky, beta: 0.95, reduce: mean}
  surrogate: {kind: fast_sigmoid, slope: 10}
sparsity: {grad_threshold: 0.9}
train: {batch_size: 48, optimizer: adam, clip: null, rate_penalty: 0}
