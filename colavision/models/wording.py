"""What experts that take instructions are told."""

from collections.abc import Sequence
from string import ascii_uppercase

LETTERS = ascii_uppercase
CAPTION_REQUEST = "Describe the image in one sentence."


def short_answer(question: str) -> str:
    return f"{question}\nGive a very brief answer."


def aimed_caption(question: str) -> str:
    return f"{question} Answer in a full sentence and explain why."


def lettered(question: str, choices: Sequence[str]) -> str:
    options = "".join(f"{letter}. {choice}\n" for letter, choice in zip(LETTERS, choices, strict=False))
    return f"Question: {question}\nChoices:\n{options}Answer with the letter."


def is_yes_or_no(choices: Sequence[str]) -> bool:
    return sorted(map(str.lower, choices)) == ["no", "yes"]
