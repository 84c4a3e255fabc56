# The paper's Stage II on FLAN-T5-XXL: 4 examples on each of 6 GPUs.
extends: mmicl-paper
experts:
  MMICL: {model: Salesforce/instructblip-flan-t5-xxl}
train:
  batch_size: 24
