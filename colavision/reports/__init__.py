"""Scores as a terminal table, JSON and HTML."""
