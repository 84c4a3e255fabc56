# The Cola paper's main configuration. The shares suit one card of 40 GB or more.
experts:
  OFA: {kind: ofa, model: OFA-Sys/ofa-large, beams: 5, gpus: 0.2}
  BLIP: {kind: blip, model: Salesforce/blip-vqa-base, caption_model: Salesforce/blip-image-captioning-large, gpus: 0.1}
coordinator: {kind: language, model: google/flan-t5-xxl, gpus: 0.7}
matcher: {kind: matcher, model: sentence-transformers/all-mpnet-base-v2, batch_size: 256, gpus: 0}
method: cola
