# The models of default-cpu, so that its calibration holds, in larger batches. Each takes a share of the cards found.
extends: default-cpu
experts:
  BLIP: {batch_size: 128}
  SmolVLM: {batch_size: 128}
coordinator: {batch_size: 256}
