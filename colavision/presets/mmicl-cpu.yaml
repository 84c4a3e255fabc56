# MMICL's interleaved prompts and exemplars on a chat model that fits a laptop.
experts:
  SmolVLM: {kind: chat, model: HuggingFaceTB/SmolVLM-500M-Instruct}
method: direct
