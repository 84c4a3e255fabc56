"""How often a choice's words belong to a right answer, learned from the text of A-OKVQA's training questions."""

import json
import re
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("wording_prior.json")


def features(choice: str) -> list[str]:
    words = re.findall(r"[^\W_]+", choice.lower())
    return [f"={' '.join(words)}", f"#{len(words)}", *words]


def wording_score(choice: str) -> float:
    return sum(_table().get(feature, 0.0) for feature in features(choice))


@cache
def _table() -> dict[str, float]:
    return json.loads(TABLE.read_bytes())
