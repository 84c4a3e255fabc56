"""CIDEr-D, as the COCO caption scorer computes it."""

import math
import re
from collections import Counter
from collections.abc import Sequence

_LONGEST = 4
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_CLITIC = re.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b|(?<=\bcan)(not)\b")
_TOKEN = re.compile(
    r"""n't | (?<!\S)'(?:s|re|ve|ll|d|m)\b
    | (?:[a-z]\.){2,} | (?:mr|mrs|ms|dr|st|ft|jr|etc|inc|ave|vs)\.
    | \w+(?:(?:[-/&.'](?=\w) | (?<=\d)[,:](?=\d))\w+)*
    | [^\w\s.,:;?!'"`“”‘–—…-]""",
    re.VERBOSE,
)

Grams = list[Counter[tuple[str, ...]]]


def tokenize(caption: str) -> list[str]:
    """Lower-case Penn Treebank tokens without punctuation. The official scorer needs Java for this step."""
    spaced = _CLITIC.sub(r" \g<0>", caption.lower().replace("’", "'"))
    return [_BRACKETS.get(token, token) for token in _TOKEN.findall(spaced)]


def cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
    """Each caption's score, from 0 to 10. Weights come from all the references, so shards cannot be averaged."""
    known = [[_grams(reference) for reference in group] for group in references]
    images = Counter(gram for group in known for gram in {g for grams in group for counts in grams for g in counts})
    log_images = math.log(len(known) or 1)
    rarity = {gram: log_images - math.log(count) for gram, count in images.items()}

    def weigh(grams: Grams) -> list[dict[tuple[str, ...], float]]:
        return [{gram: count * rarity.get(gram, log_images) for gram, count in counts.items()} for counts in grams]

    scores = []
    for caption, group in zip(captions, known, strict=True):
        grams, total = _grams(caption), 0.0
        weights = weigh(grams)
        for reference in group:
            penalty = math.exp(-((grams[1].total() - reference[1].total()) ** 2) / 72)
            for ours, theirs in zip(weights, weigh(reference), strict=True):
                if overlap := sum(min(ours[gram], theirs[gram]) * theirs[gram] for gram in ours if gram in theirs):
                    total += penalty * overlap / math.hypot(*ours.values()) / math.hypot(*theirs.values())
        scores.append(10 * total / _LONGEST / len(group))
    return scores


def _grams(caption: str) -> Grams:
    words = tokenize(caption)
    return [Counter(zip(*(words[at:] for at in range(n)), strict=False)) for n in range(1, _LONGEST + 1)]
