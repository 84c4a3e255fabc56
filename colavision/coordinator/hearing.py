"""Hearing a panel's experts on a question and on its exemplars, and writing that up for the coordinator."""

from collections.abc import Mapping, Sequence

from colavision.clues.plans import Plan, together
from colavision.config import Config, ModelSpec
from colavision.coordinator.consulting import Testimony, Wanted, clues_of, consult, is_usual
from colavision.coordinator.exemplars import Exemplars
from colavision.coordinator.pool import form_of
from colavision.coordinator.prompts import build_prompt, rationale_target
from colavision.errors import SetupError
from colavision.records import Clue, Query, Question

Heard = dict[str, Testimony]
Shots = tuple[tuple[Query, str], ...]


class Hearing:
    def __init__(self, config: Config, models: Mapping[str, ModelSpec]) -> None:
        self.config, self.models = config, models
        self._exemplars = None
        if config.shots and config.exemplars:
            reading = {"dataset": config.exemplars_dataset, "images": config.exemplars_images}
            self._exemplars = Exemplars(config.exemplars, config.shots, config.seed, **reading)

    def hear(
        self, question: Question, names: Sequence[str] = (), everything: bool = False, checking: bool = True
    ) -> Plan[Heard]:
        """What the named experts say, by default all: only what the method reads, unless `everything` is wanted.

        Only the pool reads the experts' checks of each other, so a prompt is written without `checking`.
        """
        config, names = self.config, names or list(self.config.experts)
        by_scores = config.method in ("pool", "direct") or config.template.scores
        wanted = Wanted(
            caption=config.template.captions and config.method in ("cola", "pool"),
            answer=everything or not (by_scores and question.choices),
            scores=everything or by_scores,
            aimed=config.template.aimed_captions and is_usual(question) and form_of(question.choices) == "choices",
        )
        checking = checking and config.method == "pool" and config.pool.cross_check
        # With `everything`, rows with choices keep step with the open ones, so that each expert starts only once.
        if checking and is_usual(question) and (everything or not question.choices):
            return (yield from self._hear_in_turn(question, names, wanted))
        shots = self._picture_shots(question) if config.method == "direct" else ()
        plans = [consult(name, self.models[name], question, wanted, shots) for name in names]
        return dict(zip(names, (yield from together(plans)), strict=True))

    def with_exemplars(self, question: Question, names: Sequence[str]) -> Plan[tuple[Heard, Shots]]:
        """As `hear`, with the coordinator's solved examples, whose clues are gathered in the same step."""
        exemplars = self._exemplars.for_question(question) if self._exemplars else []
        plans = [self.hear(question, names), *(self.hear(one, checking=False) for one in exemplars)]
        heard, *shown = yield from together(plans)
        prompts = [self.prompt(one, clues_of(said)) for one, said in zip(exemplars, shown, strict=True)]
        return heard, tuple(
            (Query(prompt), self._solution(one)) for prompt, one in zip(prompts, exemplars, strict=True)
        )

    def prompt(self, question: Question, clues: Mapping[str, Clue]) -> str:
        return build_prompt(self.config.template, question.text, question.choices, clues, self.config.swap)

    def _hear_in_turn(self, question: Question, names: Sequence[str], wanted: Wanted) -> Plan[Heard]:
        """Each expert checks the earlier answers as it gives its own, so that it encodes the picture only once."""
        heard: Heard = {}
        for name in names:
            spec = self.models[name]
            earlier = {text: None for said in heard.values() for text in (said.clue.answer, *said.checks) if text}
            checks = () if question.choices or spec.traits.remote else tuple(earlier)  # an API scores only letters
            heard[name] = yield from consult(name, spec, question, wanted._replace(checks=checks))
        return heard

    def _solution(self, exemplar: Question) -> str:
        explained = self.config.template.rationale and exemplar.rationales
        return rationale_target(exemplar.rationales[0], exemplar.target or "") if explained else exemplar.target or ""

    def _picture_shots(self, question: Question) -> Shots:
        if self._exemplars is None:
            return ()
        if not self.models[next(iter(self.config.experts))].traits.interleaved:
            raise SetupError("With method direct, `shots` needs an expert that reads several images, such as `chat`.")
        exemplars = self._exemplars.for_question(question)
        return tuple((Query(one.text, one.pictures, one.choices), one.target or "") for one in exemplars)
