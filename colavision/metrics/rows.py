"""The score of one answer, from 0 to 1, by the rule for plain files and by each benchmark's own."""

import re
import string
import unicodedata
from functools import lru_cache

from colavision.metrics.vqa import ARTICLES, NUMBERS, vqa_accuracy
from colavision.records import Question

VQA_REFERENCES = 10


def is_labelled(question: Question) -> bool:
    return question.answer is not None or bool(question.answers)


def uses_vqa_accuracy(question: Question) -> bool:
    return question.answer is None and len(question.answers) >= VQA_REFERENCES


def row_score(question: Question, prediction: str | None) -> float | None:
    """Accuracy with `answer`, VQA accuracy with ten `answers`, a match of any with fewer, and None with no label."""
    if not is_labelled(question):
        return None
    return 0.0 if prediction is None else plain(question, prediction)


@lru_cache(maxsize=2**18)
def tidy(text: str) -> str:
    """Without the differences that no reader would call wrong. Signs stay, so -5 is not 5."""
    words = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".!").split()
    if len(words) > 1 and words[0] in ARTICLES:
        del words[0]
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(NUMBERS.get(word, word) for word in words)) or text.strip()


def plain(question: Question, prediction: str) -> float:
    if uses_vqa_accuracy(question):
        return vqa_accuracy(prediction, question.answers)
    if prediction in question.choices and question.answer in question.choices:
        return exact(question, prediction)  # two choices may differ only in what `tidy` removes
    accepted = question.answers if question.answer is None else (question.answer,)
    return float(tidy(prediction) in map(tidy, accepted))


def exact(question: Question, prediction: str) -> float:
    return float(prediction == question.answer)


def vqa(question: Question, prediction: str) -> float:
    return vqa_accuracy(prediction, question.answers)


def aokvqa_direct(question: Question, prediction: str) -> float:
    return min(1.0, question.answers.count(prediction) / 3)


def ivqa(question: Question, prediction: str) -> float:
    return min(1.0, [tidy(answer) for answer in question.answers].count(tidy(prediction)) / 2)


def squad_match(question: Question, prediction: str) -> float:
    def words(text: str) -> list[str]:
        bare = text.lower().translate(str.maketrans("", "", string.punctuation))
        return [word for word in bare.split() if word not in ARTICLES]

    return float(words(prediction) == words(question.answer or ""))


def mme(question: Question, prediction: str) -> float:
    start = prediction.lower()[:4]
    return float(("yes" if "yes" in start else "no" if "no" in start else "") == question.answer)


def pope(question: Question, prediction: str) -> float:
    words = prediction.split(".")[0].replace(",", "").split(" ")
    return float(("no" if {"No", "no", "not"}.intersection(words) else "yes") == question.answer)


def lettered(question: Question, prediction: str) -> float:
    """The choice is found by its letter, then by its text. An answer that names none or several is wrong."""
    if prediction in question.choices:
        return exact(question, prediction)
    by_letter = dict(zip(string.ascii_uppercase, question.extra.get("choices", question.choices), strict=False))
    words = re.sub(r"[.()\[\],:;!*#{}]", " ", prediction).split()
    if len(words) > 3 and re.match(r"A [a-z]", prediction):  # the article
        del words[0]
    named = {by_letter[word] for word in words if word in by_letter}
    if len(named) != 1:
        named = {choice for choice in question.choices if choice.lower() in prediction.lower()}
    return float(named == {question.answer})
