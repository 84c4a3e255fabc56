"""A few photos and questions about them, for the demo and for jobs that are given no data."""

from pathlib import Path

QUESTIONS = Path(__file__).with_name("questions.jsonl")
