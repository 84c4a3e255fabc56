"""One training loop for the coordinator and for MMICL."""
