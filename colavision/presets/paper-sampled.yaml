# One expert three times, with sampled decoding, as in the Cola paper's Table 3.
extends: paper
experts:
  OFA: null
  BLIP: null
  OFA-base-1: {kind: ofa, model: OFA-Sys/ofa-base, top_k: 5, seed: 1, gpus: 0.1}
  OFA-base-2: {kind: ofa, model: OFA-Sys/ofa-base, top_k: 5, seed: 2, gpus: 0.1}
  OFA-base-3: {kind: ofa, model: OFA-Sys/ofa-base, top_k: 5, seed: 3, gpus: 0.1}
