"""VQA accuracy as the official scorer computes it, quirks included."""

import re
from collections.abc import Sequence
from functools import lru_cache

_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS)}
ARTICLES = ("a", "an", "the")

_PUNCTUATION = frozenset(';/[]"{}()=+\\_-><@`,?!')
_MOST_PERIODS = 32  # the official scorer passes a regex flag where the count goes
_CONTRACTED = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
    he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've needn't not've
    o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
    someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've
    there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's
    what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
    wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
# Each is restored from its spellings that lack one apostrophe. The official table has one entry reversed.
_SPELLINGS = {
    word[:at] + word[at + 1 :]: word for word in _CONTRACTED.split() for at, mark in enumerate(word) if mark == "'"
} | {"somebody'd": "somebodyd", "none": "0", **NUMBERS}


@lru_cache(maxsize=2**18)
def normalize(text: str) -> str:
    has_grouped_number = re.search(r"\d,\d", text, re.ASCII)
    marks = {
        ord(mark): "" if has_grouped_number or f"{mark} " in text or f" {mark}" in text else " "
        for mark in _PUNCTUATION.intersection(text)
    }
    text = re.sub(r"\.(?![0-9])", "", text.translate(marks), count=_MOST_PERIODS)
    return " ".join(_SPELLINGS.get(word, word) for word in text.lower().split() if word not in ARTICLES)


def vqa_accuracy(prediction: str, references: Sequence[str]) -> float:
    """The mean of min(1, matches / 3) over the sets that leave out one reference."""
    prediction, *texts = (text.replace("\n", " ").replace("\t", " ").strip() for text in (prediction, *references))
    if len(set(texts)) > 1:  # unanimous references are compared as they are, case included
        prediction, texts = normalize(prediction), [normalize(text) for text in texts]
    matches, total = texts.count(prediction), len(texts)
    return (matches * min(3, matches - 1) + (total - matches) * min(3, matches)) / (3 * total)
