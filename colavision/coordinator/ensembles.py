"""Mapping free text to a choice, and the Cola paper's two ensembles (section 2)."""

from collections import Counter
from collections.abc import Sequence

from colavision.clues.plans import Plan, ask, together
from colavision.config import MATCHER
from colavision.coordinator.consulting import best
from colavision.records import Call, Query


def plain(text: str) -> str:
    """The form in which two answers count as the same."""
    return " ".join(text.casefold().split()).removesuffix(".")


def to_choice(text: str, choices: Sequence[str]) -> Plan[str]:
    """The choice that `text` spells, or else the closest in meaning. With no choices, `text` itself."""
    if not choices or text in choices:
        return text
    spelled = [choice for choice in choices if plain(choice) == plain(text)]
    return spelled[0] if spelled else best((yield from similarities(text, choices)))[0]


def similarities(text: str, choices: Sequence[str]) -> Plan[dict[str, float]]:
    (reply,) = yield from ask([Call(MATCHER, "score", Query(text, choices=tuple(choices)))])
    return dict(zip(choices, reply.scores, strict=True))


def average(answers: Sequence[str], confidences: Sequence[float], choices: Sequence[str]) -> Plan[tuple[str, float]]:
    """Equation 1: the choice with the highest mean similarity to the answers, and that similarity.

    The candidates of an open question are the answers, the surest first, so that it wins a tie.
    """
    candidates = choices or list(dict.fromkeys(_surest_first(answers, confidences)))
    if len(candidates) == 1:
        return candidates[0], 1.0
    each = yield from together([similarities(answer, candidates) for answer in answers])
    pick, mean = best({text: round(sum(one[text] for one in each) / len(each), 5) for text in candidates})
    return pick, min(max(mean, 0.0), 1.0)


def vote(answers: Sequence[str], confidences: Sequence[float], choices: Sequence[str]) -> Plan[tuple[str, float]]:
    """The most frequent answer and its share of the votes. A tie goes to the surest expert."""
    picks = yield from together([to_choice(answer, choices) for answer in _surest_first(answers, confidences)])
    winner, votes = Counter(picks if choices else map(plain, picks)).most_common(1)[0]
    return winner, votes / len(picks)


def _surest_first(answers: Sequence[str], confidences: Sequence[float]) -> list[str]:
    return [answer for _, answer in sorted(zip(confidences, answers, strict=True), key=lambda pair: -pair[0])]
