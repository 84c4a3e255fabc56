"""The ways of putting choices to a chat model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from colavision.models.wording import LETTERS, is_yes_or_no, lettered, short_answer
from colavision.records import Query


class Form(NamedTuple):
    suits: Callable[[Sequence[str]], bool]
    question: Callable[[Query], str]
    answers: Callable[[Query], Sequence[str]]  # how the model would give each choice
    opening: str = ""  # what its reply begins with


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _listed(query: Query) -> str:
    # In reverse, so that a taste for the first choice cancels that of the lettered form.
    return f"{query.text}\nPick the right solution.\nOptions: {_capital(', '.join(reversed(query.choices)))}."


FORMS = (
    Form(is_yes_or_no, lambda query: short_answer(query.text), lambda query: [c.capitalize() for c in query.choices]),
    Form(
        lambda choices: not is_yes_or_no(choices) and len(choices) <= len(LETTERS),
        lambda query: lettered(query.text, query.choices),
        lambda query: LETTERS[: len(query.choices)],
        opening=" Answer:",
    ),
    Form(lambda choices: not is_yes_or_no(choices), _listed, lambda query: [f"{_capital(c)}." for c in query.choices]),
)
