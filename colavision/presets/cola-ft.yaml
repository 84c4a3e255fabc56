# The Cola paper's fine-tuning recipe, on the laptop-sized panel.
extends: cola-cpu
train:
  tuning: full
  optimizer: adafactor
  learning_rate: 1.0e-4
  schedule: constant
  warmup: 0
  clip: 0
  dropout: true
  batch_size: 16
  epochs: 1
