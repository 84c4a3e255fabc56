"""Text, lists and answers as people write them in a cell."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from colavision.errors import ColaError

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_LABELLED = re.compile(r"(?:(?:option|choice) )?\(?([a-z])(?:[.):]\s*(.*))?", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"(\d{1,15})(?:\.0+)?")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")
_COUNT = re.compile(r"\d|(?:zero|one|two|three|four|five|six|seven|eight|nine|ten)\b")
_TRUTH = {"yes": True, "true": True, "y": True, "no": False, "false": False, "n": False}


def as_text(value: Any) -> str:
    """Empty for a missing value. pandas writes NaN for those, and 2.0 for 2."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, list | tuple | dict | bytes):
        raise ColaError(f"Found {value!r:.60} where one text belongs. Give text or a number.")
    return str(value)


def as_list(value: Any, separators: str) -> list[Any]:
    """The items of a list, of a list written out in JSON or Python, or of text cut at the first separator it has."""
    if isinstance(value, list):
        return value
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return list(value)
    if not isinstance(value, str):
        return [] if value is None else [value]
    text = value.strip()
    if text[:1] + text[-1:] in ("[]", "{}", "()"):
        if (items := _literal(text)) is not None:
            return items
        if text[0] == "[" and "]" not in text[:-1]:
            return [item.strip("'\"“”‘’") for item in as_list(text[1:-1], separators + ",")]
    separator = next((mark for mark in separators if mark in text), None)
    if separator is None or _THOUSANDS.fullmatch(text):
        return [text] if text else []
    return [item.strip() for item in text.split(separator)]


def _literal(text: str) -> list[Any] | None:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        try:
            value = json.loads(text)
        except ValueError:
            if not _QUOTED.sub("", text[1:-1]).strip():  # NumPy prints ['a' 'b'], which Python reads as ['ab']
                return [ast.literal_eval(item) for item in _QUOTED.findall(text)]
            value = ast.literal_eval(text)
        if isinstance(value, list | tuple | dict):
            return [value] if isinstance(value, dict) else list(value)
    return None


def as_texts(value: Any, separators: str) -> tuple[str, ...]:
    """Several people's answers or rationales. VQA's own files wrap each in an object."""
    if value is None:
        return ()
    items = as_list(value, separators)
    try:
        return tuple(filter(None, map(str.strip, items)))
    except TypeError:
        return tuple(filter(None, (as_text(it.get("answer", it) if isinstance(it, dict) else it) for it in items)))


def as_choices(value: Any) -> list[str]:
    """Empty choices keep their places, so that a letter still points at the right one."""
    items = as_list(value, "|\n;,/")
    if len(items) == 1 and isinstance(items[0], dict):  # {"A": "cat", "B": "dog"} or {"text": [...], "label": [...]}
        items = as_list(items[0].get("text", items[0].values()), "")
    return [item if isinstance(item, str) and item.strip() else as_text(item) for item in items]


def whole_number(text: str) -> int | None:
    return int(found[1]) if (found := _WHOLE_NUMBER.fullmatch(text)) else None


def match_answer(answer: str, choices: Sequence[str], first_position: int | None = None) -> str:
    """The choice that `answer` stands for, or `answer` itself if there is none.

    `first_position` is 0 or 1 where the file is known to give its answers as positions.
    """
    number = whole_number(answer)
    if number is not None and first_position is not None:
        return _choice_at(number - first_position, choices) or answer
    if answer in choices:
        return answer
    key, keys = _fold(answer), [_fold(choice) for choice in choices]
    found = {choice for choice, other in zip(choices, keys, strict=True) if choice and _means_the_same(key, other)}
    if len(found) > 1:
        raise ColaError(f"The answer {answer!r} could be any of {sorted(found)}. Spell it exactly as the choice.")
    if found:
        return found.pop()
    # Among choices that are letters themselves, another letter is more likely a slip than a position.
    if (label := _LABELLED.fullmatch(key)) and not any(len(other) == 1 and other.isalpha() for other in keys):
        choice = _choice_at(ord(label[1]) - ord("a"), choices)
        if choice and (not label[2] or _means_the_same(label[2], _fold(choice))):
            return choice
    if number is not None and number <= len(choices) and shows_positions(choices):
        raise ColaError(
            f"The answer {answer!r} is not among the choices {list(choices)!r:.400}, and as a position it could count "
            "from 0 or from 1. Write the choice itself, or its letter."
        )
    return answer


def shows_positions(choices: Sequence[str]) -> bool:
    """Whether a number beside these choices can only be a position. Beside yes and no, 1 may mean yes."""
    keys = [_fold(choice) for choice in choices if choice]
    return not any(map(_COUNT.match, keys)) and not all(key in _TRUTH for key in keys)


def _choice_at(index: int, choices: Sequence[str]) -> str:
    return choices[index] if 0 <= index < len(choices) else ""


def _fold(text: str) -> str:
    key = " ".join(text.casefold().split()).removesuffix(".")
    return key if (number := whole_number(key)) is None else str(number)


def _means_the_same(answer: str, choice: str) -> bool:
    if (label := _LABELLED.fullmatch(choice)) and label[2] and answer in label.groups():  # the choice is "B. dog"
        return True
    return answer == choice or (answer in _TRUTH and _TRUTH[answer] is _TRUTH.get(choice))
