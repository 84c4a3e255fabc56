"""From clues to one answer: prompts, language models, ensembles and the pool."""
