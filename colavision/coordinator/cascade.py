"""Method `pool`: the experts in turn until the pool is sure enough, and after the last of them the coordinator."""

from typing import NamedTuple, get_args

from colavision.clues.plans import Plan, ask, together
from colavision.config import COORDINATOR
from colavision.config.panel import Form
from colavision.coordinator import pool
from colavision.coordinator.consulting import as_label, best, clues_of, is_usual, softmax
from colavision.coordinator.ensembles import to_choice
from colavision.coordinator.hearing import Heard, Hearing, Shots
from colavision.coordinator.pool import SECOND_OPINION, Evidence
from colavision.coordinator.prompts import build_plain_prompt, split_rationale
from colavision.errors import ColaError
from colavision.records import Call, Clue, Prediction, Query, Question, Reply, Stage

Weighed = tuple[Evidence, list[Reply]]  # with the coordinator's replies


class Finding(NamedTuple):
    """What is known at the end of one stage."""

    evidence: Evidence
    clues: dict[str, Clue]
    seconds: float
    rationale: str | None = None


class Cascade:
    def __init__(self, hearing: Hearing) -> None:
        self.hearing, self.config, self.experts = hearing, hearing.config, list(hearing.config.experts)
        self._weights = {form: pool.stage_weights(self.config, form) for form in get_args(Form)}

    def answer(self, question: Question, trace: bool = False) -> Plan[Prediction]:
        """With `trace` the answer is the same, but every stage is run and recorded."""
        settled, stages = None, []
        for count, weights in self._stages(question, trace).items():
            finding = yield from self._stage(question, count)
            if not (chances := pool.chances(finding.evidence, weights)):
                continue
            pick, confidence = best(chances)
            stages.append(Stage(pick, confidence, finding.seconds))
            is_sure = pool.settles(confidence, self.config.pool.settle_at)
            if settled is None and (is_sure or count == len(self.experts)):
                probabilities = chances if question.choices else None
                settled = Prediction(question.id, pick, confidence, finding.clues, None, probabilities)
                settled.rationale = finding.rationale
                if not trace:
                    break
        if settled is None:
            raise ColaError("No model gave an answer.")
        settled.stages = stages if trace else []
        return settled

    def evidence(self, question: Question) -> Plan[list[Evidence]]:
        """That of every stage, for calibration."""
        if question.error:
            raise ColaError(question.error)
        stages = []
        for count in range(1, len(self.experts) + 1):  # in turn, so that each model starts only once
            stages.append((yield from self._stage(question, count)).evidence)
        return stages

    def _stages(self, question: Question, trace: bool) -> dict[int, dict[str, float]]:
        config, form, last = self.config, pool.form_of(question.choices), len(self.experts)
        if not is_usual(question):
            return {last: pool.starting_weights(form, self.experts)}
        stages = self._weights[form]
        may_settle = (trace or config.pool.settle_at < 1) and not config.template.rationale
        return stages if may_settle else {last: stages[last]}

    def _stage(self, question: Question, count: int) -> Plan[Finding]:
        """Hears the first `count` experts. The cache answers for those that an earlier stage heard."""
        names, is_last = self.experts[:count], count == len(self.experts)
        shots: Shots = ()
        if is_last:
            said, shots = yield from self.hearing.with_exemplars(question, names)
        else:
            said = yield from self.hearing.hear(question, names)
        clues, seconds = clues_of(said), sum(testimony.seconds for testimony in said.values())
        query = Query(self.hearing.prompt(question, clues), choices=question.choices, shots=shots) if is_last else None
        weigh = self._weigh_choices if question.choices else self._weigh_proposals
        evidence, replies = yield from weigh(question, said, query)
        rationale = split_rationale(replies[-1].text)[0] if replies and self.config.template.rationale else None
        return Finding(evidence, clues, seconds + sum(reply.seconds for reply in replies), rationale)

    def _weigh_choices(self, question: Question, said: Heard, query: Query | None) -> Plan[Weighed]:
        choices, clues, explains = question.choices, clues_of(said), self.config.template.rationale
        opinions = {name: clue.probabilities for name, clue in clues.items() if clue.probabilities}
        words = {name: clue.answer for name, clue in clues.items() if clue.answer and not clue.probabilities}
        replies: list[Reply] = []
        if query:
            # A coordinator that explains itself was taught to name its choice only after the rationale.
            asked = {} if explains else {COORDINATOR: query}
            if self.config.pool.second_opinion and not explains:
                asked[SECOND_OPINION] = Query(build_plain_prompt(question.text, choices, clues), choices=choices)
            replies = yield from ask([Call(COORDINATOR, "score", one) for one in asked.values()])
            for name, reply in zip(asked, replies, strict=True):
                if reply.scores:
                    opinions[name] = softmax(dict(zip(choices, reply.scores, strict=True)))
            if COORDINATOR not in opinions:
                replies = replies + (yield from ask([Call(COORDINATOR, "answer", query._replace(choices=()))]))
                words[COORDINATOR] = split_rationale(replies[-1].text)[1]
        picks = yield from together([to_choice(text, choices) for text in words.values()])
        opinions |= {name: pool.from_pick(pick, choices) for name, pick in zip(words, picks, strict=True)}
        return pool.choice_evidence(choices, opinions), replies

    def _weigh_proposals(self, question: Question, said: Heard, query: Query | None) -> Plan[Weighed]:
        clues, checks = clues_of(said), {name: testimony.checks for name, testimony in said.items()}
        if query is None:
            return pool.open_evidence(clues, checks), []
        (reply,) = yield from ask([Call(COORDINATOR, "answer", query)])
        own = Clue(answer=as_label(split_rationale(reply.text)[1]), confidence=reply.confidence)
        return pool.open_evidence(clues | {COORDINATOR: own}, checks), [reply]
