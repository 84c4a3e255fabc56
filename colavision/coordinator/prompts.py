"""The coordinator's prompt (the Cola paper, Tables 1, 9 and 10), for any number of experts."""

import re
import zlib
from collections.abc import Mapping, Sequence

from colavision.config import Template
from colavision.records import Clue, Query

_NUMBERS = dict(enumerate(["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"], 2))
_ANSWER_IS = "The answer is:"
_HOW_SURE = re.compile(r"\(\d+% sure\)?\.?")


def build_prompt(
    template: Template, question: str, choices: Sequence[str], clues: Mapping[str, Clue], swap: str = "none"
) -> str:
    # Seeded by the question, so that a rerun perturbs the same half.
    perturbed = template.perturb if zlib.crc32(repr((question, *choices)).encode()) % 2 else "none"

    def lines(kind: str, texts: dict[str, str | None], label: str, labelled: bool) -> list[str]:
        names = [name for name, text in texts.items() if text is not None]
        shift = (swap == kind) + (perturbed == kind)
        said = [_one_line(texts[names[(at + shift) % len(names)]] or "") for at in range(len(names))]
        return [f"{name}'s {label}: {text}" if labelled else text for name, text in zip(names, said, strict=True)]

    captions = {name: clue.caption for name, clue in clues.items() if template.captions}
    answers = {name: _said(template, clue) for name, clue in clues.items()}
    paragraphs = [
        [_instruction(template, list(clues), bool(choices))],
        lines("captions", captions, "description", template.caption_labels),
        [f"Q: {_one_line(question)}"],
        lines("answers", answers, "answer", template.answer_labels),
        [f"Choices: {', '.join(map(_one_line, choices))}."] if choices else [],
        ["A:"],
    ]
    return "\n\n".join("\n".join(paragraph) for paragraph in paragraphs if paragraph)


def build_plain_prompt(question: str, choices: Sequence[str], clues: Mapping[str, Clue]) -> str:
    """For a second opinion: what the experts saw, and nothing of what they answered."""
    seen = [f"Photo: {_one_line(clue.caption)}" for clue in clues.values() if clue.caption]
    options = [f"- {_one_line(choice)}" for choice in choices]
    return "\n".join([*seen, f"Question: {_one_line(question)}", "Options:", *options, "Answer:"])


def with_shots(prompt: str, shots: Sequence[tuple[Query, str]]) -> str:
    """The instruction once, then each solved example, then the question."""
    if not shots:
        return prompt
    instruction, _, body = prompt.partition("\n\n")
    solved = [shot.text.partition("\n\n")[2] + f" {answer}" for shot, answer in shots]
    return "\n\n".join([instruction, *solved, body])


def rationale_target(rationale: str, answer: str) -> str:
    return f"Rationale: {_one_line(rationale)} {_ANSWER_IS} {answer}"


def split_rationale(text: str) -> tuple[str | None, str]:
    """The rationale, if there is one, and the answer, without any "(60% sure)" that was copied from the prompt."""
    rationale, found, answer = text.rpartition(_ANSWER_IS)
    return (rationale.removeprefix("Rationale:").strip() if found else None), _HOW_SURE.sub("", answer).strip()


def _instruction(template: Template, names: list[str], has_choices: bool) -> str:
    several = len(names) > 1
    experts = f"{', '.join(names[:-1])} and {names[-1]}" if several else names[0]
    answers = "their answers" if several else "its answer"
    text = (
        f"Answer the following {'multiple-choice ' if has_choices else ''}question "
        f"by {experts}'s description and {answers} to the visual question."
    )
    if template.describe_experts and several:
        count = _NUMBERS.get(len(names), len(names))
        text += f" {experts} are {count} different vision-language models to provide clues."
    elif template.describe_experts:
        text += f" {experts} is a vision-language model to provide clues."
    return text + (" Give the rationale before the answer." if template.rationale else "")


def _said(template: Template, clue: Clue) -> str | None:
    answer, sure = clue.answer if template.answers else None, clue.confidence
    if template.scores and clue.probabilities:
        answer, sure = max(clue.probabilities.items(), key=lambda item: item[1])
    if answer is None:
        return None
    how_sure = f" ({10 * round(10 * sure)}% sure)" if template.scores and sure is not None else ""
    return f"{answer.removesuffix('.')}{how_sure}."


def _one_line(text: str) -> str:
    """Line breaks in a user's text or a caption could pass for parts of the template."""
    return " ".join(text.split())
