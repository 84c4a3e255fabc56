"""Text in the forms that OFA was trained on: lower case, after a space."""

import re

CAPTION = " what does the image describe?"
_ENTAILMENT = re.compile(r'does the image describe ?"(.*)" ?\??')


def question_prompt(question: str) -> str:
    text = " ".join(re.sub("[-/]", " ", question.lower()).split())
    if match := _ENTAILMENT.fullmatch(text):
        return f' does the image describe " {match[1].strip()} "?'
    return f" {text.removesuffix('?')}?"


def answer_text(answer: str) -> str:
    return " " + " ".join(answer.lower().split())
