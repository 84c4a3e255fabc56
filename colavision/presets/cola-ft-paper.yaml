# The Cola paper's Cola-FT: its panel, FLAN-T5-XXL, and its recipe but for the optimizer. A model of this size needs
# ZeRO-3 over several cards, and ZeRO cannot run Adafactor.
extends: paper
train:
  tuning: full
  learning_rate: 1.0e-4
  schedule: constant
  dropout: true
  batch_size: 16
  epochs: 1
  zero_stage: 3
  gradient_checkpointing: true
