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
  caption_labels: false
  answer_labels: false
  describe_experts: false
pool:
  settle_at: 0.81
  cross_check: true
  fitted_for:
  - 'BLIP: Salesforce/blip-vqa-base'
  - 'SmolVLM: HuggingFaceTB/SmolVLM-500M-Instruct'
  weights:
    choices:
    - BLIP: 0.558
      wording: 0.692
    - BLIP: 0.453
      SmolVLM: 0.255
      coordinator: -0.143
      second opinion: 0.222
      wording: 0.583
    yes/no:
    - BLIP: 0.674
      'yes': -0.303
    - BLIP: 0.474
      SmolVLM: 0.118
      coordinator: 0.174
      second opinion: 0.126
      'yes': 0.114
    open:
    - bias: -1.102
      BLIP: 2.698
      BLIP sure: 1.766
      BLIP sure of another: -0.3
    - bias: -2.037
      BLIP: 1.812
      BLIP sure: 1.101
      BLIP sure of another: 0.198
      SmolVLM: -0.004
      SmolVLM sure: 0.735
      SmolVLM sure of another: 0.142
      SmolVLM backs: 0.241
      coordinator: 0.563
      coordinator sure: 0.172
      coordinator sure of another: -0.115
