"""The values of the settings that were left open, chosen for the data and the hardware."""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from colavision.config.training import TrainSettings, Tuning

_WEIGHT_BYTES = 4  # for each trained parameter: its bf16 value and gradient
_STATE_BYTES = {"adamw": 16, "adafactor": 8}  # its fp32 value and gradient, and AdamW's two moments
_FEW_EXAMPLES = 2000
_ENOUGH_STEPS = 2000


class Plan(NamedTuple):
    tuning: Tuning
    zero_stage: int
    precision: str
    learning_rate: float
    batch_size: int
    steps: int
    eval_steps: int


def make_plan(
    settings: TrainSettings,
    learning_rates: Mapping[Tuning, float],
    *,
    examples: int,
    parameters: int,
    workers: int,
    memory: float,
    precision: str,
) -> Plan:
    """`parameters` counts what full tuning would train, and `memory` is one worker's, in bytes."""
    room = memory / 2 / parameters  # bytes for each parameter; the other half is for activations
    state = 0 if settings.offload else _STATE_BYTES[settings.optimizer]
    needs = [
        _WEIGHT_BYTES + state,
        _WEIGHT_BYTES + state / workers,
        _WEIGHT_BYTES / 2 + (_WEIGHT_BYTES / 2 + state) / workers,
        (_WEIGHT_BYTES + state) / workers,
    ]
    if settings.zero_stage is not None:
        stages = [int(settings.zero_stage)]
    elif settings.optimizer == "adafactor" or (workers == 1 and not settings.offload):
        stages = [0]
    else:
        stages = [2, 3]
    fitting = [stage for stage in stages if needs[stage] <= room]
    tuning = settings.tuning or ("full" if fitting or "lora" not in learning_rates else "lora")
    if tuning != "full":
        fitting = stages if room >= _WEIGHT_BYTES / 2 else []

    batch_size = settings.batch_size or max(8 if examples < _FEW_EXAMPLES else 16, workers)
    epoch_steps = ceil(examples / batch_size)
    steps = epoch_steps * (settings.epochs or min(3, ceil(_ENOUGH_STEPS / epoch_steps)))
    if settings.max_steps:
        steps = min(steps, settings.max_steps) if settings.epochs else settings.max_steps
    return Plan(
        tuning=tuning,
        zero_stage=fitting[0] if fitting else stages[-1],
        precision=precision,
        learning_rate=settings.learning_rate or learning_rates[tuning],
        batch_size=batch_size,
        steps=steps,
        eval_steps=settings.eval_steps or min(ceil(steps / 6), 500),
    )


def learning_rate(settings: TrainSettings, plan: Plan, step: int) -> float:
    """The rate for `step`, counted from 0. Neither the first step nor the last is wasted on a rate of zero."""
    warm = ceil(settings.warmup * plan.steps)
    if step < warm:
        return plan.learning_rate * (step + 1) / warm
    return plan.learning_rate * ((plan.steps - step) / (plan.steps - warm) if settings.schedule == "linear" else 1)
