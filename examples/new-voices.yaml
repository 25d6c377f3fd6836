# Spoken digits from a speaker whom training never hears. docs/voices.md has the accuracy, and
# what each part is for. The source is the Free Spoken Digit Dataset (Zohar Jackson and contributors,
# CC BY-SA 4.0): put its zip beside this file, or add `--set data.source=PATH`.
name: new-voices
data:
  source: spoken-digits-wav.zip
  pattern: "{label}_{speaker}_{take}.wav"
  test: {speaker: george}
  validation: 0  # keep the last epoch
  audio: {trim_db: 28, duration: 0.8, range_db: 38, adaptation: 0.45}
  steps: 26  # 20 for the word, and 6 for stretches and delays
  dt: 0.04
  shape: [4, 1, 40]  # so that shifts and warps move along the bands
  augment: {time_shift: 3, time_stretch: 0.35, channel_shift: 1, channel_warp: 2}
model:
  layers:
    - conv: {channels: 24, kernel: [1, 7], padding: [0, 3]}
      pool: {size: [1, 4]}
      neuron: adlif
      tau: [1, 4]
      tau_adapt: [20, 100]
      dropout: 0
    - &layer
      size: 192
      neuron: adlif
      learn_dynamics: true
      tau: [2, 12]
      tau_adapt: [30, 150]
      dropout: 0.3
      delay: {max: 4}
    - *layer
sparsity: {grad_threshold: 0.5}
train:
  epochs: 20
  batch_size: 32
  lr: 0.01
  weight_decay: 0.1
  target_rate: 0.08
  rate_penalty: 0.1
