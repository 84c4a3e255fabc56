"""A panel of experts and its way of reaching one answer, as plans. It loads no model."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from colavision.clues.plans import Plan, ask, together
from colavision.config import COORDINATOR, Config
from colavision.coordinator import ensembles
from colavision.coordinator.cascade import Cascade
from colavision.coordinator.consulting import best, clues_of
from colavision.coordinator.hearing import Hearing
from colavision.coordinator.prompts import build_prompt, split_rationale
from colavision.errors import ColaError, SetupError
from colavision.models import hub
from colavision.records import ENSEMBLES, Call, Clue, Prediction, Query, Question

_RATIONALE_TOKENS = 96


class Panel:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.models = {name: hub.pin(spec) for name, spec in config.models.items()}
        if config.template.rationale and COORDINATOR in self.models:
            tokens = max(self.models[COORDINATOR].answer_tokens, _RATIONALE_TOKENS)
            self.models[COORDINATOR] = self.models[COORDINATOR].model_copy(update={"answer_tokens": tokens})
        self.hearing = Hearing(config, self.models)
        self.cascade = Cascade(self.hearing)

    def answer(self, question: Question) -> Plan[Prediction]:
        return self._guarded(question, self._answer)

    def compare(self, question: Question) -> Plan[Prediction]:
        """As `answer`, with what each expert alone and each ensemble would have said."""
        return self._guarded(question, self._compare)

    def clues(self, question: Question) -> Plan[Prediction]:
        """Only every expert's clues."""

        def gather(question: Question) -> Plan[Prediction]:
            return Prediction(question.id, clues=clues_of((yield from self.hearing.hear(question, everything=True))))

        return self._guarded(question, gather)

    def briefing(self, question: Question) -> Plan[str]:
        """The coordinator's prompt as training sees it."""
        if question.error:
            raise ColaError(question.error)
        heard = yield from self.hearing.hear(question, checking=False)
        return build_prompt(self.config.template, question.text, question.choices, clues_of(heard))

    def _guarded(self, question: Question, plan: Callable[[Question], Plan[Prediction]]) -> Plan[Prediction]:
        try:
            if question.error:
                raise ColaError(question.error)
            prediction = yield from plan(question)
        except SetupError:
            raise
        except ColaError as error:
            prediction = Prediction(question.id, error=str(error))
        if self.config.min_confidence is not None:
            prediction.review = (prediction.confidence or 0) < self.config.min_confidence or bool(prediction.error)
        prediction.extra = question.extra
        return prediction

    def _answer(self, question: Question) -> Plan[Prediction]:
        if self.config.method == "pool":
            return (yield from self.cascade.answer(question))
        if self.config.method == "cola":
            return (yield from self._coordinate(question))
        clues = clues_of((yield from self.hearing.hear(question)))
        prediction = Prediction(question.id, clues=clues)
        first = next(iter(clues.values()))
        if self.config.method == "direct" and first.probabilities:
            prediction.probabilities = first.probabilities
            prediction.prediction, prediction.confidence = best(first.probabilities)
        elif self.config.method == "direct" and first.answer is not None:
            prediction.prediction = yield from ensembles.to_choice(first.answer, question.choices)
            prediction.confidence = first.confidence
        else:
            combine = ensembles.vote if self.config.method == "vote" else ensembles.average
            prediction.prediction, prediction.confidence = yield from combine(*_answers(clues), question.choices)
        return prediction

    def _coordinate(self, question: Question) -> Plan[Prediction]:
        """The paper's method: the coordinator writes an answer, which is mapped to a choice."""
        query, clues = yield from self.coordinator_query(question)
        (reply,) = yield from ask([Call(COORDINATOR, "answer", query)])
        rationale, text = split_rationale(reply.text)
        choice = yield from ensembles.to_choice(text, question.choices)
        return Prediction(question.id, choice, reply.confidence, clues, rationale=rationale)

    def coordinator_query(self, question: Question) -> Plan[tuple[Query, dict[str, Clue]]]:
        heard, shots = yield from self.hearing.with_exemplars(question, list(self.config.experts))
        return Query(self.hearing.prompt(question, clues_of(heard)), shots=shots), clues_of(heard)

    def _compare(self, question: Question) -> Plan[Prediction]:
        clues = clues_of((yield from self.hearing.hear(question, everything=True)))
        pooled = self.config.method == "pool"
        prediction = yield from self.cascade.answer(question, trace=True) if pooled else self._answer(question)
        said = {name: clue.answer for name, clue in clues.items() if clue.answer is not None}
        plans: list[Plan] = [ensembles.to_choice(answer, question.choices) for answer in said.values()]
        if len(said) > 1:
            plans += [combine(*_answers(clues), question.choices) for combine in (ensembles.average, ensembles.vote)]
        results = yield from together(plans)
        baselines: dict[str, str | None] = dict(zip(said, results, strict=False))
        baselines |= {f"{name} (scored)": best(c.probabilities)[0] for name, c in clues.items() if c.probabilities}
        baselines |= {name: pick for name, (pick, _) in zip(ENSEMBLES, results[len(said) :], strict=False)}
        return replace(prediction, clues=clues, baselines=baselines)


def _answers(clues: Mapping[str, Clue]) -> tuple[list[str], list[float]]:
    said = [(clue.answer, clue.confidence or 0.0) for clue in clues.values() if clue.answer is not None]
    if not said:
        raise ColaError("No expert of this panel answers questions about several images. Add a `chat` expert.")
    return [answer for answer, _ in said], [confidence for _, confidence in said]
