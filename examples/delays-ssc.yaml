# The form of the DelRec network for Spiking Speech Commands: three recurrent layers of 256 `lif`
# neurons, each neuron with a learned delay on its recurrent spikes. Its authors report 82.6 %, with
# delays spread over neighbouring steps in training; these are whole steps throughout.
# It has not been run on SSC with spikepod.
name: delays-ssc
data: {source: ssc, steps: 250, dt: 0.004, pool: 5}
model:
  layers:
    - {size: 256, beta: 0.5, recurrent: full, recurrent_delay: {max: 40}, dropout: 0.1}
    - {size: 256, beta: 0.5, recurrent: full, recurrent_delay: {max: 40}, dropout: 0.1}
    - {size: 256, beta: 0.5, recurrent: full, recurrent_delay: {max: 40}, dropout: 0.1}
  readout: {beta: 0.5}
sparsity: {grad_threshold: 0.5}
train: {epochs: 100, batch_size: 256, optimizer: adam, lr: 0.001, delay_lr: 0.05, target_rate: 0.05}
