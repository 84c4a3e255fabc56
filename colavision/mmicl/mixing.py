"""Which rows go into MIC data, how often and in what order (the paper's appendix C.2)."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from colavision.mmicl.sources import Item, Source

_SPARE_CANDIDATES = 8  # for those that turn out to be damaged, or to show the question's image


class Draw(NamedTuple):
    """All that one example is made from, so that any worker writes the same one."""

    source: Source
    item: Item
    shots: int
    candidates: list[Item]  # for exemplars
    seed: str


def quotas(counts: Sequence[int], size: int) -> list[int]:
    """`size` shared out in proportion to the square root of each count (equation 3)."""
    bounds = list(accumulate(map(math.sqrt, counts), initial=0.0))
    return [round(size * high / bounds[-1]) - round(size * low / bounds[-1]) for low, high in pairwise(bounds)]


def draws(pools: Sequence[tuple[Source, list[Item]]], size: int, most_shots: int, seed: int) -> Iterator[Draw]:
    """A row repeats only once all of its source's rows have been used."""
    chance = random.Random(seed)
    chosen = []
    for pool, quota in zip(pools, quotas([len(items) for _, items in pools], size), strict=True):
        rounds, rest = divmod(quota, len(pool[1]))
        chosen += [(pool, item) for item in pool[1] * rounds + chance.sample(pool[1], rest)]
    chance.shuffle(chosen)
    for number, ((source, items), item) in enumerate(chosen):
        shots = chance.randint(0, most_shots)
        candidates = chance.sample(items, min(len(items), shots + _SPARE_CANDIDATES)) if shots else []
        yield Draw(source, item, shots, candidates, f"{seed} {number}")
