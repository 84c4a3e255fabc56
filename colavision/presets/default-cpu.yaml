# Fitted by `colavision calibrate` to these questions: 323 choices, 290 open, 218 yes/no.
experts:
  BLIP:
    kind: blip
    model: Salesforce/blip-vqa-base
    captions: false
    options:
      check_weight: 2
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
  settle_at: 0.81
  cross_check: true
  fitted_for:
  - 'BLIP: Salesforce/blip-vqa-base'
  - 'SmolVLM: HuggingFaceTB/SmolVLM-500M-Instruct'
  weights:
    choices:
    - BLIP: 0.537
      wording: 0.727
    - BLIP: 0.424
      SmolVLM: 0.316
      coordinator: -0.115
      second opinion: 0.157
      wording: 0.614
    yes/no:
    - BLIP: 0.68
      'yes': -0.285
    - BLIP: 0.48
      SmolVLM: 0.1
      coordinator: 0.083
      second opinion: 0.152
      'yes': 0.003
    open:
    - bias: -1.063
      BLIP: 2.737
      BLIP sure: 1.776
      BLIP sure of another: -0.3
    - bias: -2.625
      BLIP: 2.224
      BLIP sure: 1.008
      BLIP sure of another: 0.115
      SmolVLM: 0.415
      SmolVLM sure: 0.659
      SmolVLM sure of another: 0.189
      SmolVLM backs: 0.352
      coordinator: -0.267
      coordinator sure: 0.286
      coordinator sure of another: -0.15
