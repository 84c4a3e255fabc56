"""Cola-FT inside a sweep: Tune drives Ray Train, once for each distinct coordinator that the trials need."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler

from actors import cluster
from actors.cola_training import Prepared, Say, claim_output, fit_coordinator, prepare
from actors.training import run_identity
from colavision import storage
from colavision.config import Config, load_config
from colavision.coordinator.panel import Panel
from colavision.errors import ColaError
from colavision.reports.summary import data_hash
from colavision.training.cola import ColaRecipe
from colavision.training.folder import History, RunFolder
from tune_spaces import tuner
from tune_spaces.trials import Trial

_LOSS = "validation_loss"
_DRIVER_CPUS = 0.01  # a trial only waits for its workers, and on a small machine a whole CPU would starve them


class Training(NamedTuple):
    config: Config
    prepared: Prepared
    folder: str


def finetune(trials: Sequence[Trial], out: str, cache: str, early_stopping: bool, say: Say) -> None:
    """Give each trial its trained coordinator, or else an `error` or `stopped`. Finished work is not done again."""
    sharing: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        try:
            sharing[f"{out}/models/{_identity(trial)}"].append(trial)
        except ColaError as error:
            trial.error = str(error)

    def settle(folder: str, outcome: Any) -> None:
        history = RunFolder(folder).finished()
        for trial in sharing[folder]:
            if history:
                trained = {"coordinator": load_config(coordinator=folder).coordinator}
                trial.panels = [Panel(panel.config.model_copy(update=trained)) for panel in trial.panels]
                trial.training = {"folder": folder, "steps": history.step, "seconds": round(history.seconds, 1)}
            elif isinstance(outcome, ColaError):
                trial.error = str(outcome)
            else:
                trial.stopped = f"at step {outcome['step']}, with validation loss {outcome[_LOSS]:.4f}"

    jobs = []
    for folder, (trial, *_) in sharing.items():
        store, stopped = storage.filesystem(_stop_record(folder))
        try:
            if RunFolder(folder).finished():
                settle(folder, None)
            elif early_stopping and store.isfile(stopped):
                settle(folder, json.loads(store.cat_file(stopped)))
            else:
                config = trial.config.model_copy(update={"shots": 0, "exemplars": None, "swap": "none"})
                if early_stopping and not config.train.validation:
                    raise ColaError("Early stopping reads the validation loss, so train.validation must be above 0.")
                data = claim_output(config, folder).data
                questions = (question for file in trial.train_on for question in file.questions)
                jobs.append(Training(config, prepare(config, questions, data, cache, say), folder))
        except ColaError as error:
            settle(folder, error)

    def finished(number: int, outcome: Any) -> None:
        folder = jobs[number].folder
        if isinstance(outcome, dict):
            with storage.replacing(_stop_record(folder)) as file:
                file.write(json.dumps({key: outcome[key] for key in ("step", _LOSS)}).encode())
        settle(folder, outcome)
        trial = sharing[folder][0]
        say(f"Training {number + 1} of {len(jobs)}, {trial.name}: {trial.problem or 'done'}")

    if jobs:
        say(f"Training {len(jobs)} coordinator(s).")
        _train_all(jobs, finished, early_stopping)


def _train_all(jobs: list[Training], finished: Any, early_stopping: bool) -> None:
    capacity = cluster.capacity()
    gpus, settings = capacity.training_gpus or capacity.gpus, [job.config.train for job in jobs]
    # A run takes the whole cluster, unless it names its number of GPU workers.
    fitting = [int(gpus // it.workers) if it.workers and it.device != "cpu" else 1 for it in settings]
    at_once = max(1, min(len(jobs), *fitting))
    shared = capacity.cpus / at_once - 2 * _DRIVER_CPUS, os.environ.get("OMP_NUM_THREADS", "")
    # Time is counted in evaluations, which by default fall at the same shares of every run.
    halving = ASHAScheduler(metric=_LOSS, mode="min", grace_period=2, reduction_factor=2, max_t=10**9)
    tuner.run_on_tune(
        train_trial,
        jobs,
        shared,
        finished,
        resources={"CPU": _DRIVER_CPUS},
        at_once=at_once,
        scheduler=halving if early_stopping else None,
    )


class _Evaluations(TuneReportCallback):
    """Checkpoints are reported too, and would count as time."""

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        if _LOSS in metrics[0]:
            super().after_report(run_context, metrics, None)


def train_trial(job: Training, shared: tuple[float, str]) -> History:
    cpus, threads = shared
    if not threads:  # Ray set it to 1 for this process's sliver of a CPU, and the workers would follow
        os.environ.pop("OMP_NUM_THREADS", None)
    return fit_coordinator(job.config, job.prepared, job.folder, lambda _: None, callbacks=[_Evaluations()], cpus=cpus)


def _identity(trial: Trial) -> str:
    """Trials that differ only in how they are evaluated share one coordinator."""
    config = trial.config
    settings = run_identity(ColaRecipe(config), config.train), config.train.workers, config.precision
    data = [
        (data_hash(file.questions), [(it.rationales, [one.digest for one in it.pictures]) for it in file.questions])
        for file in trial.train_on
    ]
    return hashlib.sha256(repr((settings, data)).encode()).hexdigest()[:12]


def _stop_record(folder: str) -> str:
    return f"{RunFolder(folder).work}/stopped.json"
