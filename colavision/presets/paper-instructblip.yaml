# The Cola paper's InstructBLIP panel. The shares suit two cards of 40 GB or more.
extends: paper
experts:
  OFA: null
  BLIP: null
  InstructBLIP-XL: {kind: instructblip, model: Salesforce/instructblip-flan-t5-xl, gpus: 0.3}
  InstructBLIP-XXL: {kind: instructblip, model: Salesforce/instructblip-flan-t5-xxl, gpus: 0.7}
coordinator: {gpus: 1}
