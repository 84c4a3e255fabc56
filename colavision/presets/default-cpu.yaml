# Fitted by `colavision calibrate` to these questions: 323 choices, 290 open, 218 yes/no.
experts:
  BLIP:
    kind: blip
    model: Salesforce/blip-vqa-base
    captions: false
    options:
      check_weight: 2
      resolution: 480
  SmolVLM:
    kind: chat
    model: HuggingFaceTB/SmolVLM-500M-Instruct
coordinator:
  kind: language
  model: google/flan-t5-large
method: pool
template:
  aimed_captions: true
  scores: true
  describe_experts: false
pool:
  settle_at: 0.82
  cross_check: true
  fitted_for:
  - 'BLIP: Salesforce/blip-vqa-base'
  - 'SmolVLM: HuggingFaceTB/SmolVLM-500M-Instruct'
  weights:
    choices:
    - BLIP: 0.558
      wording: 0.692
    - BLIP: 0.446
      SmolVLM: 0.306
      coordinator: -0.178
      second opinion: 0.214
      wording: 0.581
    yes/no:
    - BLIP: 0.674
      'yes': -0.303
    - BLIP: 0.481
      SmolVLM: 0.113
      coordinator: 0.043
      second opinion: 0.227
      'yes': 0.098
    open:
    - bias: -1.102
      BLIP: 2.698
      BLIP sure: 1.766
      BLIP sure of another: -0.3
    - bias: -2.708
      BLIP: 2.175
      BLIP sure: 1.033
      BLIP sure of another: 0.092
      SmolVLM: 0.229
      SmolVLM sure: 0.664
      SmolVLM sure of another: 0.05
      SmolVLM backs: 0.388
      coordinator: -0.164
      coordinator sure: 0.024
      coordinator sure of another: -0.02
