"""A panel of experts and its way of reaching one answer, as plans. It loads no model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from colavision.clues.plans import Plan, ask, together
from colavision.config import COORDINATOR, Config
from colavision.coordinator import ensembles
from colavision.coordinator.consulting import Testimony, Wanted, best, consult, seen_by
from colavision.coordinator.exemplars import Exemplars
from colavision.coordinator.prompts import build_prompt, rationale_target, split_rationale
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
        self._exemplars = Exemplars(config.exemplars or "", config.shots, config.seed) if config.shots else None

    def answer(self, question: Question) -> Plan[Prediction]:
        return self._guarded(question, self._answer)

    def compare(self, question: Question) -> Plan[Prediction]:
        """As `answer`, with what each expert alone and each ensemble would have said."""
        return self._guarded(question, self._compare)

    def clues(self, question: Question) -> Plan[Prediction]:
        """Only every expert's clues."""

        def gather(question: Question) -> Plan[Prediction]:
            return Prediction(question.id, clues=_clues((yield from self.hear(question, self.config.experts))))

        return self._guarded(question, gather)

    def briefing(self, question: Question) -> Plan[str]:
        """The coordinator's prompt as training sees it."""
        if question.error:
            raise ColaError(question.error)
        heard = yield from self.hear(question, self.config.experts)
        return build_prompt(self.config.template, question.text, question.choices, _clues(heard))

    def hear(self, question: Question, names: Iterable[str]) -> Plan[dict[str, Testimony]]:
        config, names = self.config, list(names)
        wanted = Wanted(caption=config.template.captions and config.method == "cola")
        if any(not seen_by(self.models[name], question) for name in names):
            wanted = wanted._replace(caption=config.method in ("cola", "pool"))
        shots = self._picture_shots(question) if config.method == "direct" else ()
        plans = [consult(name, self.models[name], question, wanted, shots=shots) for name in names]
        return dict(zip(names, (yield from together(plans)), strict=True))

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
        if self.config.method == "cola":
            return (yield from self._coordinate(question))
        clues = _clues((yield from self.hear(question, self.config.experts)))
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
        rationale, text = split_rationale(reply.text) if self.config.template.rationale else (None, reply.text)
        choice = yield from ensembles.to_choice(text, question.choices)
        return Prediction(question.id, choice, reply.confidence, clues, rationale=rationale)

    def coordinator_query(self, question: Question) -> Plan[tuple[Query, dict[str, Clue]]]:
        exemplars = self._exemplars.for_question(question) if self._exemplars else []
        *shown, heard = yield from together([self.hear(one, self.config.experts) for one in (*exemplars, question)])
        shots = [
            (Query(self._prompt(one, _clues(said))), self._solution(one))
            for one, said in zip(exemplars, shown, strict=True)
        ]
        return Query(self._prompt(question, _clues(heard)), shots=tuple(shots)), _clues(heard)

    def _prompt(self, question: Question, clues: Mapping[str, Clue]) -> str:
        return build_prompt(self.config.template, question.text, question.choices, clues, self.config.swap)

    def _solution(self, exemplar: Question) -> str:
        explained = self.config.template.rationale and exemplar.rationales
        return rationale_target(exemplar.rationales[0], exemplar.target or "") if explained else exemplar.target or ""

    def _picture_shots(self, question: Question) -> tuple[tuple[Query, str], ...]:
        if self._exemplars is None:
            return ()
        if not self.models[next(iter(self.config.experts))].traits.interleaved:
            raise SetupError("With method direct, `shots` needs an expert that reads several images, such as `chat`.")
        exemplars = self._exemplars.for_question(question)
        return tuple((Query(one.text, one.pictures, one.choices), one.target or "") for one in exemplars)

    def _compare(self, question: Question) -> Plan[Prediction]:
        clues = _clues((yield from self.hear(question, self.config.experts)))
        prediction = yield from self._answer(question)
        said = {name: clue.answer for name, clue in clues.items() if clue.answer is not None}
        plans: list[Plan] = [ensembles.to_choice(answer, question.choices) for answer in said.values()]
        if len(said) > 1:
            plans += [combine(*_answers(clues), question.choices) for combine in (ensembles.average, ensembles.vote)]
        results = yield from together(plans)
        baselines: dict[str, str | None] = dict(zip(said, results, strict=False))
        baselines |= {f"{name} (scored)": best(c.probabilities)[0] for name, c in clues.items() if c.probabilities}
        baselines |= {name: pick for name, (pick, _) in zip(ENSEMBLES, results[len(said) :], strict=False)}
        return replace(prediction, clues=clues, baselines=baselines)


def _clues(heard: Mapping[str, Testimony]) -> dict[str, Clue]:
    return {name: testimony.clue for name, testimony in heard.items()}


def _answers(clues: Mapping[str, Clue]) -> tuple[list[str], list[float]]:
    said = [(clue.answer, clue.confidence or 0.0) for clue in clues.values() if clue.answer is not None]
    if not said:
        raise ColaError("No expert of this panel answers questions about several images. Add a `chat` expert.")
    return [answer for answer, _ in said], [confidence for _, confidence in said]
