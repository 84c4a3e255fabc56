"""The paper's prompt format (section 2.2.2), which MIC data and inference share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from colavision.models.interleaving import declare_apart, refer, renumber
from colavision.records import Picture, Query

PICTURE = "\ufffc"  # Unicode's object replacement character stands where a picture goes


class Passage(NamedTuple):
    """Text with one PICTURE for each of `pictures`, in order. `<imageN>` in it is the token of image N."""

    text: str
    pictures: tuple[Picture, ...] = ()


class Example(NamedTuple):
    """One row of MIC data."""

    passages: tuple[Passage, ...]  # the exemplars, then the question
    target: str
    source: str = ""
    id: str = ""


def with_options(text: str, choices: Sequence[str]) -> str:
    return f"{text}\nOptions: {'; '.join(choices)}." if choices else text


def turn(text: str, answer: str = "") -> str:
    return f"Human: {text}\nAssistant: {answer}".rstrip()


def passage(dialogue: str, pictures: Sequence[Picture], first: int = 0) -> Passage:
    declarations, body = declare_apart(dialogue.replace(PICTURE, " "), pictures, first, "<image{}>".format)
    parts = [*declarations, *body]
    text = "".join(part if isinstance(part, str) else PICTURE for part in parts)
    return Passage(text, tuple(part for part in parts if not isinstance(part, str)))


def passages(query: Query) -> tuple[Passage, ...]:
    """Each exemplar with its answer, and then the question. Images are numbered through the whole prompt."""
    written, first = [], 0
    for asked, answer in (*query.shots, (query, "")):
        count = len(asked.pictures)
        dialogue = turn(with_options(asked.text, asked.choices), refer(answer, count))
        written.append(passage(dialogue, asked.pictures, first))
        first += count
    return tuple(written)


def in_words(answer: str, query: Query) -> str:
    """An answer to `query`. It says "image 2", since the frozen output head never learned the image tokens."""
    return refer(answer, len(query.pictures), _first(query))


def as_asked(answer: str, query: Query) -> str:
    """A model's answer, with images numbered as the question numbers them."""
    first = _first(query)
    return renumber(answer, range(first, first + len(query.pictures)), -first)


def shortenings(query: Query) -> Iterator[Query]:
    """`query`, then `query` without its first exemplar, and so on."""
    return (query._replace(shots=query.shots[start:]) for start in range(len(query.shots) + 1))


def _first(query: Query) -> int:
    return sum(len(shot.pictures) for shot, _ in query.shots)
