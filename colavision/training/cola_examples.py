"""From labelled questions and their prompts to the examples that Cola-FT trains on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
from transformers import AutoTokenizer

from colavision.coordinator.language import encode_answer, encode_prompt
from colavision.coordinator.prompts import rationale_target
from colavision.errors import ColaError
from colavision.models.loading import load_part
from colavision.records import Question
from colavision.training.cola import ColaRecipe
from colavision.training.splits import Example

SCHEMA = pa.schema([("prompt", pa.list_(pa.int32())), ("answer", pa.list_(pa.int32()))])

_FAILED = "that failed"
_TOO_LONG = "too long"


@dataclass
class ExampleMaker:
    """Counts the questions that cannot be used, and remembers the first of each kind."""

    recipe: ColaRecipe
    skipped: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)
    longest_answer: int = 0  # in tokens

    @property
    def failed(self) -> int:
        return self.skipped[_FAILED] + self.skipped[_TOO_LONG]

    def summary(self) -> list[str]:
        return [
            f"Skipped {count:,} question(s) {kind}. The first: {self.first[kind]}"
            for kind, count in self.skipped.items()
        ]

    def labelled(self, questions: Iterable[Question]) -> Iterator[Question]:
        """Those worth asking the experts about."""
        for question in questions:
            if question.error:
                self._skip(_FAILED, question, question.error)
            elif not question.target:
                self._skip("with no label", question, "give it an `answer` or `answers`.")
            elif self.recipe.config.template.rationale and not question.rationales:
                self._skip("with no rationale", question, "template.rationale needs `rationales`.")
            else:
                yield question

    def examples(self, briefings: Iterable[tuple[Question, str | ColaError]]) -> Iterator[Example]:
        config, seq2seq = self.recipe.config, self.recipe.seq2seq
        tokenizer = load_part(AutoTokenizer, self.recipe.name)
        limit = min(config.train.max_tokens, self.recipe.positions or config.train.max_tokens)
        made = False
        for question, prompt in briefings:
            if isinstance(prompt, ColaError):
                self._skip(_FAILED, question, str(prompt))
                continue
            target = " ".join((question.target or "").split())
            if config.template.rationale:
                target = rationale_target(question.rationales[0], target)
            row = {
                "prompt": encode_prompt(tokenizer, prompt, seq2seq),
                "answer": encode_answer(tokenizer, target, seq2seq),
            }
            if (length := self.recipe.length(row)) > limit:
                setting = "train.max_tokens" if limit == config.train.max_tokens else "the coordinator's limit"
                self._skip(_TOO_LONG, question, f"it has {length:,} tokens, and {setting} is {limit:,}.")
                continue
            made, self.longest_answer = True, max(self.longest_answer, len(row["answer"]))
            yield Example(row, [picture.digest for picture in question.pictures], question)
        if not made:
            raise ColaError(" ".join(["No question can be trained on.", *self.summary()]))

    def _skip(self, kind: str, question: Question, cause: str) -> None:
        self.skipped[kind] += 1
        self.first.setdefault(kind, f"id {question.id}: {cause}")
