"""BLIP as an expert: stock weights under our own forward pass."""
