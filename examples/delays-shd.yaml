# The form of the network of Hammouamri et al. for the Spiking Heidelberg Digits: 140-256-256-20,
# neurons with almost no memory, and a learned delay of 0 to 240 ms on each synapse. They report
# 95.1 % with the epoch picked on the test set. Theirs has batch normalisation, and Gaussian taps
# that narrow in training; this has a rate penalty and whole steps.
# It has not been run on SHD with spikepod.
name: delays-shd
data: {source: shd, steps: 120, dt: 0.01, pool: 5, validation: 0.1}
model:
  layers:
    - {size: 256, beta: 0.005, dropout: 0.4, delay: {max: 24, per: synapse}}
    - {size: 256, beta: 0.005, dropout: 0.4, delay: {max: 24, per: synapse}}
  readout: {beta: 0.005, reduce: softmax_sum, delay: {max: 24, per: synapse}}
  surrogate: {kind: atan, slope: 5}
sparsity: {grad_threshold: 0.5}
train: {epochs: 150, batch_size: 256, optimizer: adam, lr: 0.002, delay_lr: 0.1, target_rate: 0.05}
