# The real code path on shrunk models with random weights: for trying commands, not for answers.
experts:
  BLIP:
    kind: blip
    model: tiny:Salesforce/blip-vqa-base
    caption_model: tiny:Salesforce/blip-image-captioning-large
    caption_tokens: 6
    answer_tokens: 3
  SmolVLM: {kind: chat, model: "tiny:HuggingFaceTB/SmolVLM-256M-Instruct", caption_tokens: 6, answer_tokens: 3}
coordinator: {kind: language, model: "tiny:google/flan-t5-small", answer_tokens: 4}
matcher: {kind: matcher, model: "tiny:sentence-transformers/all-mpnet-base-v2"}
method: cola
precision: fp32
