"""Prediction and submission files."""
