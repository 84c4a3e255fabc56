"""From a space's points to trials, each with a checked config."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError

from colavision.config import Config, ModelSpec, Settings, load_config, trained
from colavision.coordinator.panel import Panel
from colavision.errors import ColaError
from colavision.reports.sweep import Result
from tune_spaces.space import Space, check_count
from tune_spaces.tasks import File, Task

_TOP_K = 5  # the Cola paper's, for copies of one expert


class Shape(Settings):
    """The keys that a space has beside a config's."""

    finetune: bool | Literal["each"] = False  # on all the training files, or on each in turn
    panel: Literal["all", "each", "subsets"] = "all"  # which of the config's experts
    copies: int | None = Field(None, ge=1, le=32)  # of the first expert, with sampled decoding


class MissingData(ColaError):
    """A fault of the command, not of one trial."""


@dataclass
class Trial(Result):
    panels: list[Panel] = field(default_factory=list)  # for each task, since each has its own exemplars
    train_on: list[File] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return self.panels[0].config


def make_trials(space: Space, config: str | None, coordinator: str | None, tasks: Sequence[Task]) -> list[Trial]:
    """A trial whose settings are wrong has an `error`."""
    source = config or (None if coordinator and trained.read_record(coordinator) else space.config)
    if coordinator and "coordinator.model" in space.grid:
        raise ColaError(f"{space.name} varies the coordinator. Name yours with --grid 'coordinator.model=[A, B]'.")
    training = list({task.train.location: task.train for task in tasks if task.train}.values())

    def exemplars(number: int) -> dict[str, str | None]:
        if (train := tasks[number].train) is None:
            raise MissingData(f"{space.name} needs solved examples. Give a file of labelled questions as --train.")
        return train.as_exemplars()

    def load(*layers: dict[str, Any]) -> Config:
        pairs = [pair for layer in layers for pair in layer.items()]
        return load_config(source, [f"{key}={yaml.safe_dump(it, sort_keys=False)}" for key, it in pairs], coordinator)

    def panels(changes: dict[str, Any], seats: dict[str, Any]) -> list[Panel]:
        if load(changes, seats, {"shots": 0}).exemplars:
            return [Panel(load(changes, seats))] * len(tasks)
        config = load(changes, seats, {"exemplars": "each task's own"})
        own = (exemplars(number) if config.shots else {"exemplars": None} for number in range(len(tasks)))
        return [Panel(config.model_copy(update=settings)) for settings in own]

    trials: list[Trial] = []
    for labels, changes in space.points():
        shape = _shape(space.name, {key: changes.pop(key) for key in Shape.model_fields if key in changes})
        if shape.finetune and not training:
            raise MissingData(f"{space.name} trains the coordinator. Give a file of labelled questions as --train.")
        try:
            experts = load(changes, {"method": "average", "shots": 0}).experts
        except ColaError as error:
            trials.append(Trial(labels, error=str(error)))
            continue
        for seated, seats in _seatings(experts, shape):
            for files in [[file] for file in training] if shape.finetune == "each" else [training * shape.finetune]:
                learned = {"trained on": files[0].name} if shape.finetune == "each" else {}
                trials.append(trial := Trial(labels | seated | learned, train_on=files))
                try:
                    trial.panels = panels(changes, seats)
                except MissingData:
                    raise
                except ColaError as error:
                    trial.error = str(error)
                check_count(len(trials))
    return trials


def _shape(space: str, values: dict[str, Any]) -> Shape:
    try:
        return Shape.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        raise ColaError(f"In {space}: {problems[0]['loc'][0]}: {' or '.join(it['msg'] for it in problems)}.") from None


def _seatings(experts: dict[str, ModelSpec], shape: Shape) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """The label and the overrides of each panel that `shape` asks for."""
    seats: dict[str, Any] = {name: {} for name in experts}
    if shape.copies:
        name, spec = next(iter(experts.items()))
        sampled = spec.model_dump(exclude_defaults=True) | {"top_k": spec.top_k or _TOP_K}
        stem = re.sub(r"-\d+$", "", name)
        seats = {f"{stem}-{seed}": sampled | {"seed": seed} for seed in range(1, shape.copies + 1)}
    sizes = {"all": [len(seats)], "each": [1], "subsets": list(range(len(seats), 0, -1))}[shape.panel]
    for kept in (names for size in sizes for names in combinations(seats, size)):
        label = {} if shape.panel == "all" else {"experts": " + ".join(kept)}
        yield label, {"experts": dict.fromkeys(experts) | {name: seats[name] for name in kept}}
