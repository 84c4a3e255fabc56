# Fitted by `colavision calibrate` to these questions: 323 choices, 290 open, 218 yes/no.
experts:
  BLIP:
    kind: blip
    model: Salesforce/blip-vqa-base
    captions: false
  SmolVLM:
    kind: chat
    model: HuggingFaceTB/SmolVLM-500M-Instruct
coordinator:
  kind: language
  model: google/flan-t5-large
method: pool
template:
  scores: true
  describe_experts: false
pool:
  settle_at: 0.8
  fitted_for:
  - 'BLIP: Salesforce/blip-vqa-base'
  - 'SmolVLM: HuggingFaceTB/SmolVLM-500M-Instruct'
  weights:
    choices:
    - BLIP: 0.638
      wording: 0.812
    - BLIP: 0.427
      SmolVLM: 0.257
      coordinator: -0.018
      second opinion: 0.147
      wording: 0.661
    yes/no:
    - BLIP: 0.68
      'yes': -0.285
    - BLIP: 0.491
      SmolVLM: 0.095
      coordinator: 0.174
      second opinion: 0.107
      'yes': 0.024
    open:
    - bias: -1.063
      BLIP: 2.737
      BLIP sure: 1.776
      BLIP sure of another: -0.3
    - bias: -2.094
      BLIP: 2.548
      BLIP sure: 1.148
      BLIP sure of another: 0.034
      SmolVLM: 1.408
      SmolVLM sure: 0.845
      SmolVLM sure of another: 0.086
      coordinator: -0.158
      coordinator sure: 0.252
      coordinator sure of another: -0.118
