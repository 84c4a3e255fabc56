# Fitted by `colavision calibrate` to these questions: 323 choices, 290 open, 218 yes/no.
experts:
  BLIP:
    kind: blip
    model: Salesforce/blip-vqa-base
    captions: false
    options:
      check_weight: 2
      resolution: 480
      native_questions: true
      runners_up: 3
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
    - BLIP: 0.563
      wording: 0.691
    - BLIP: 0.457
      SmolVLM: 0.254
      coordinator: -0.14
      second opinion: 0.221
      wording: 0.583
    yes/no:
    - BLIP: 0.568
      'yes': -0.474
    - BLIP: 0.399
      SmolVLM: 0.113
      coordinator: 0.145
      second opinion: 0.101
      'yes': -0.07
    open:
    - bias: -2.823
      runner-up: -0.843
      BLIP: 0.82
      BLIP sure: 1.407
      BLIP sure of another: 0.136
      BLIP backs: 0.795
    - bias: -2.923
      runner-up: -0.656
      BLIP: 0.487
      BLIP sure: 0.925
      BLIP sure of another: -0.106
      BLIP backs: 0.556
      SmolVLM: -0.04
      SmolVLM sure: 0.636
      SmolVLM sure of another: 0.152
      SmolVLM backs: 0.209
      coordinator: 0.356
      coordinator sure: 0.127
      coordinator sure of another: -0.133
