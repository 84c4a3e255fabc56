"""The official metrics, as pure functions."""
