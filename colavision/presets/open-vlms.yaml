# Current open models of two families. The shares suit one card of 40 GB or more.
experts:
  Qwen3-VL:
    kind: chat
    model: Qwen/Qwen3-VL-4B-Instruct
    caption_tokens: 60
    gpus: 0.35
    options: {processor: {size: {shortest_edge: 65536, longest_edge: 524288}}}  # pixels: at most 512 tokens a picture
  InternVL: {kind: chat, model: OpenGVLab/InternVL3_5-4B-HF, caption_tokens: 60, gpus: 0.35}
coordinator: {kind: language, model: Qwen/Qwen3-4B-Instruct-2507, gpus: 0.3}
matcher: {kind: matcher, model: sentence-transformers/all-mpnet-base-v2, batch_size: 256, gpus: 0}
method: cola
