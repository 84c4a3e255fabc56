"""MMICL: the model, its interleaved prompts and the MIC data."""
