"""Text in the forms that OFA was trained on: lower case, after a space."""

import re

from colavision.records import hypothesis_of

CAPTION = " what does the image describe?"


def question_prompt(question: str) -> str:
    text = " ".join(re.sub("[-/]", " ", question.lower()).split())
    if hypothesis := hypothesis_of(text):
        return f' does the image describe " {hypothesis} "?'
    return f" {text.removesuffix('?')}?"


def answer_text(answer: str) -> str:
    return " " + " ".join(answer.lower().split())
