experts:
  BLIP: {kind: blip, model: Salesforce/blip-vqa-base, captions: false}
  SmolVLM: {kind: chat, model: HuggingFaceTB/SmolVLM-500M-Instruct}
coordinator: {kind: language, model: google/flan-t5-large}
method: pool
template: {scores: true, describe_experts: false}
