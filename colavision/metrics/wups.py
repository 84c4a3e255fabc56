"""WUPS, the word-similarity score of NExT-QA's open-ended form."""

import io
import math
import os
import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from colavision.errors import SetupError
from colavision.records import Question

# NExT-QA's own list keeps the words that can be an answer, such as no, up and before.
_STOP_WORDS = """
    a about ain again all am an and any are aren as at be because been being but can couldn d did didn do does doesn
    doing don during each for from further had hadn has hasn have haven having he her here hers herself him himself his
    how i if into is isn it its itself just ll m ma me mightn most mustn my myself needn now o of only or other our ours
    ourselves own re s shan she should shouldn so some such t than that the their theirs them themselves then there
    these they this those through to too until ve very was wasn we were weren what when where which while who whom why
    will with won wouldn y you your yours yourself yourselves
"""
_STOP = frozenset(_STOP_WORDS.split())
_EXACT_TYPES = ("DB", "DC")  # yes-or-no and counting questions


def nextqa_wups(question: Question, prediction: str) -> float:
    said, references = _content(prediction), [_content(answer) for answer in question.answers]
    if question.extra.get("type") in _EXACT_TYPES:
        return float(said in references)
    return max(wups(said, reference) for reference in references)


def wups(said: Sequence[str], reference: Sequence[str]) -> float:
    """At threshold 0, which is the figure that NExT-QA reports."""

    def covered(words: Sequence[str], others: Sequence[str]) -> float:
        best = [max((_similarity(word, other) for other in others), default=0.0) for word in words]
        return math.prod(filter(None, best)) if any(best) else 0.0

    return min(covered(said, reference), covered(reference, said))


@cache
def wordnet() -> Any:
    """WordNet 3.0 from NLTK's data, or else from the system's own package."""
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class SystemWordNet(WordNetCorpusReader):
        def open(self, file: str) -> Any:  # Debian leaves out the names of the lexicographers' files
            return io.StringIO("".join(f"{n} {n} 0\n" for n in range(45))) if file == "lexnames" else super().open(file)

        def map_wn(self, version: str = "") -> None:  # only other languages need this map, and it needs NLTK's copy
            return None

    try:
        nltk.corpus.wordnet.ensure_loaded()
        return nltk.corpus.wordnet
    except LookupError:
        folder = os.environ.get("WNSEARCHDIR", "/usr/share/wordnet")
    if not Path(folder, "data.noun").exists():
        raise SetupError(
            "WUPS needs WordNet 3.0. Run `python -m nltk.downloader wordnet` or `apt-get install wordnet-base`, "
            "or set WNSEARCHDIR to the folder that holds its data.noun."
        )
    nltk.data.path.append(folder)  # NLTK opens files only under these folders
    with warnings.catch_warnings(action="ignore"):
        return SystemWordNet(folder, None)


def _content(text: str) -> list[str]:
    lemmas = (_lemma(word) for word in re.findall(r"\w+(?:-\w+)*", text.lower()) if word not in _STOP)
    return [lemma for lemma in lemmas if lemma not in _STOP]


@cache
def _lemma(word: str) -> str:
    """The official scorer tags parts of speech first. Here the ending decides which is tried first."""
    parts = "vn" if word.endswith(("ing", "ed")) else "nv"
    return next((lemma for part in parts if (lemma := min(wordnet()._morphy(word, part), key=len, default=""))), word)


@cache
def _similarity(word: str, other: str) -> float:
    if word == other:
        return 1.0
    senses, other_senses = wordnet().synsets(word), wordnet().synsets(other)
    return (senses[0].wup_similarity(other_senses[0]) or 0.0) if senses and other_senses else 0.0
