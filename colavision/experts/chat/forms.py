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


def _as_sentences(query: Query) -> list[str]:
    return [f"{_capital(choice)}." for choice in query.choices]


def _needs_listing(choices: Sequence[str]) -> bool:
    return len(choices) > 1 and not is_yes_or_no(choices)


FORMS = (
    Form(lambda choices: len(choices) == 1, lambda query: short_answer(query.text), _as_sentences),  # another's answer
    Form(is_yes_or_no, lambda query: short_answer(query.text), lambda query: [c.capitalize() for c in query.choices]),
    Form(
        lambda choices: _needs_listing(choices) and len(choices) <= len(LETTERS),
        lambda query: lettered(query.text, query.choices),
        lambda query: LETTERS[: len(query.choices)],
        opening=" Answer:",
    ),
    Form(_needs_listing, _listed, _as_sentences),
)


def question_in(form: Form, query: Query) -> str:
    """An exemplar that `form` does not suit is put in its own way."""
    return _suiting(form, query).question(query) if query.choices else short_answer(query.text)


def with_shots_in(form: Form, query: Query) -> Query:
    """`query` with its exemplars answering as `question_in` asks them to."""

    def solved(shot: Query, answer: str) -> str:
        if answer not in shot.choices:
            return answer
        own = _suiting(form, shot)
        return f"{own.opening} {own.answers(shot)[shot.choices.index(answer)]}".strip()

    return query._replace(shots=tuple((shot, solved(shot, answer)) for shot, answer in query.shots))


def _suiting(preferred: Form, query: Query) -> Form:
    return next(form for form in (preferred, *FORMS) if form.suits(query.choices))
