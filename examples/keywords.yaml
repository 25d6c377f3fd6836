# Keywords in a stream: a class at every step of a long recording of spoken digits and pauses.
# First make the recordings: python examples/keywords_recording.py ZIP
# Then stream the held-out one: spikepod predict RUN examples/keywords/test.wav --stream
name: keywords
data:
  source: keywords/train.wav
  targets: keywords/train.csv
  steps: 200
  dt: 0.01
  audio: {causal: true}
  augment: {channel_shift: 1}
model:
  layers: [{size: 128}, {size: 128}]
  readout: {reduce: none}
train:
  epochs: 30
  batch_size: 32
