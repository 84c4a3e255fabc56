"""Every trial's clues, in one pass on Ray Data."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from actors.extraction import ray_session
from colavision.clues.plans import Plan, together
from colavision.config import ModelSpec
from colavision.coordinator.panel import Panel
from colavision.errors import SetupError
from colavision.records import Question
from tune_spaces.tasks import run_rows
from tune_spaces.trials import Trial

Failures = dict[tuple[int, int], str]  # by split and row

_NOT_FOR_EXPERTS = {"name", "coordinator", "matcher", "swap", "train", "serve"}


class Extraction:
    def __init__(self, cache: str) -> None:
        self.cache = cache
        self.calls: Counter[str] = Counter()  # computed, by expert

    def run(self, trials: Sequence[Trial], splits: Sequence[Sequence[Question]]) -> list[Failures]:
        """The rows on which each trial's experts fail. A trial whose experts cannot run at all gets an `error`."""
        alike: defaultdict[str, list[int]] = defaultdict(list)
        for at, trial in enumerate(trials):
            if trial.pending:
                alike[trial.config.model_dump_json(exclude=_NOT_FOR_EXPERTS)].append(at)
        failures: list[Failures] = [{} for _ in trials]

        def extract(groups: list[list[int]]) -> None:
            try:
                found = self._extract([trials[group[0]].panels for group in groups], splits)
            except SetupError as error:
                if len({tuple(map(str, trials[group[0]].config.experts.values())) for group in groups}) > 1:
                    extract(groups[: len(groups) // 2])  # what has been computed is in the cache
                    extract(groups[len(groups) // 2 :])
                else:
                    for at in (at for group in groups for at in group):
                        trials[at].error = str(error)
                return
            for group, failed in zip(groups, found, strict=True):
                for at in group:
                    failures[at] = failed

        if alike:
            extract(list(alike.values()))
        return failures

    def _extract(self, panels: list[list[Panel]], splits: Sequence[Sequence[Question]]) -> list[Failures]:
        models: dict[str, ModelSpec] = {}

        def alias(name: str, spec: ModelSpec) -> str:
            """Trials may give one name to different experts."""
            label, number = name, 1
            while models.setdefault(label, spec) != spec:
                number += 1
                label = f"{name} ({number})"
            return label

        aliases = [{name: alias(name, first.models[name]) for name in first.config.experts} for first, *_ in panels]

        def plan(split: int, question: Question) -> Plan[list[str | None]]:
            return together([_experts_only(of[split], question, as_) for of, as_ in zip(panels, aliases, strict=True)])

        session = ray_session(models, self.cache)
        failures: list[Failures] = [{} for _ in panels]
        try:
            for split, row, errors in run_rows(session, splits, plan):
                for failed, error in zip(failures, errors, strict=True):
                    if error:
                        failed[split, row] = error
        finally:
            self.calls.update({name: usage.computed for name, usage in session.usage.items()})
        return failures


def _experts_only(panel: Panel, question: Question, aliases: dict[str, str]) -> Plan[str | None]:
    """The panel's own plan, exemplars and all, until it turns to another model. Returns the row's error, if any."""
    plan = panel.answer(question)
    try:
        calls = next(plan)
        while asked := [call._replace(model=aliases[call.model]) for call in calls if call.model in aliases]:
            replies = yield asked
            if len(asked) < len(calls):
                break
            calls = plan.send(replies)
    except StopIteration as end:
        return end.value.error
    return None
