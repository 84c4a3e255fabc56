# The MMICL paper's Stage II (section 3.1), for train-mmicl: ZeRO-2 with offload, and 10 examples on each of 6 GPUs.
extends: mmicl
experts:
  MMICL: {model: Salesforce/instructblip-flan-t5-xl}
train:
  tuning: full
  zero_stage: 2
  offload: true
  precision: bf16
  epochs: 3
  learning_rate: 1.0e-5
  batch_size: 60
  dropout: true
