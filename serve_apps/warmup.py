"""The calls that a replica answers before it counts as ready."""

from collections import defaultdict
from contextlib import suppress

from colavision import examples
from colavision.clues.session import identified
from colavision.coordinator.panel import Panel
from colavision.inputs.questions import make_question
from colavision.records import Call, Picture, Reply, Task

_CHOICES = ("cat", "dog", "cow", "hen", "fox", "owl")  # enough that even odds stop no cascade early


def warmup_calls(panel: Panel) -> dict[str, list[Call]]:
    """One call of each task that the panel asks of each model, found by a rehearsal in which no model is sure."""
    photo = Picture("the warm-up photo", examples.QUESTIONS.with_name("cat.jpg").read_bytes())
    found: defaultdict[str, dict[Task, Call]] = defaultdict(dict)
    for question in identified(make_question("What is this?", photo, choices) for choices in ((), _CHOICES)):
        plan = panel.answer(question)
        with suppress(StopIteration):
            calls = next(plan)
            while True:
                for call in calls:
                    found[call.model][call.task] = call
                calls = plan.send([Reply(call.model, 1e-6, (0.0,) * len(call.query.choices)) for call in calls])
    return {name: list(found[name].values()) for name in panel.models}
