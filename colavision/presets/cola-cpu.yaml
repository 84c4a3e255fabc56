# The Cola paper's zero-shot recipe at laptop size.
experts:
  BLIP: {kind: blip, model: Salesforce/blip-vqa-base, caption_model: Salesforce/blip-image-captioning-large}
  SmolVLM: {kind: chat, model: HuggingFaceTB/SmolVLM-500M-Instruct}
coordinator: {kind: language, model: google/flan-t5-large}
method: cola
