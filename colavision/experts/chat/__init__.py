"""Any transformers chat model that reads images, as an expert."""
