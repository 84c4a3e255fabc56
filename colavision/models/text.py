"""Keeping users' text from being read as a tokenizer's control tokens."""

import re
from functools import cache
from typing import Any


def as_text(tokenizer: Any, text: str) -> str:
    """`text` with a space inside anything that spells a control token, such as `</s>` or `<image>`."""
    return _control_tokens(tokenizer).sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)


@cache
def _control_tokens(tokenizer: Any) -> re.Pattern[str]:
    tokens = [token for token in tokenizer.get_added_vocab() if len(token.strip()) > 1]
    return re.compile("|".join(map(re.escape, tokens)) or "(?!)")
