"""A whole sweep: extract the clues, train what needs it, score each trial, confirm the best, and report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from actors import cluster
from actors.budget import Pool, check_request, plan_waves
from colavision import storage
from colavision.clues.cache import ClueCache
from colavision.config import COORDINATOR, MATCHER, ModelSpec
from colavision.errors import ColaError
from colavision.reports.summary import Report
from colavision.reports.sweep import Split, best_of, sweep_report
from colavision.reports.sweep_files import write_sweep
from tune_spaces import tuner
from tune_spaces.extraction import Extraction
from tune_spaces.scoring import Data, score_trial
from tune_spaces.space import Space
from tune_spaces.tasks import File, Task
from tune_spaces.trials import Trial, make_trials

Say = Callable[[str], None]

_LEAST_CPUS = 0.1  # Tune refuses a trial that asks for nothing


def run_sweep(
    space: Space,
    tasks: Sequence[Task],
    out: str,
    *,
    config: str | None = None,
    coordinator: str | None = None,
    cache: str | None = None,
    say: Say = lambda message: None,
) -> Report:
    """A second call resumes, since every reply is in the cache and every training run in `out`."""
    out, cache = storage.absolute(out).rstrip("/"), storage.parent(ClueCache(cache).folder)
    trials = make_trials(space, config, coordinator, tasks)
    first = _survivors(trials)[0]
    say(f"Config: {first.config.name}, in {len(trials)} trial(s).")
    files, confirming = [task.questions for task in tasks], [task.confirm for task in tasks if task.confirm]
    splits, second_splits = _splits(files), _splits(confirming)
    notes = _overlaps(confirming, files, "so the confirmation is not independent")
    if learning := [trial for trial in trials if trial.pending and trial.train_on]:
        training = [task.train for task in tasks if task.train]
        notes += _overlaps([*files, *confirming], training, "which flatters the trained coordinators")

    cluster.connect()
    cluster.require_shared(cache, "The clue cache")
    extraction = Extraction(cache)
    failures = extraction.run(trials, [file.questions for file in files])
    if learning:
        from tune_spaces.finetuning import finetune  # imports torch

        finetune([trial for trial in learning if trial.pending], out, cache, space.early_stopping, say)
    _score(trials, failures, files, cache, say)

    scored = _survivors(trials)
    best, confirmed = best_of(scored), []
    if confirming:
        say(f"Confirming on {', '.join(file.name for file in confirming)}.")
        confirmed = [replace(it, outcome=None) for it in scored if it is best or it is scored[0]]
        _score(confirmed, extraction.run(confirmed, [file.questions for file in confirming]), confirming, cache, say)
    report = sweep_report(trials, splits, confirmed, second_splits) | {
        "space": space.name,
        "about": space.about,
        "config": first.config.name,
        "axis": next(reversed(space.grid), None) if not space.sample else None,
        "extracted": dict(extraction.calls),
        "notes": notes,
    }
    write_sweep(report, best.config.model_copy(update={"name": f"{space.name}: {best.name}"}), out)
    return report


def trial_pool(trials: Sequence[Trial], capacity: cluster.Capacity) -> Pool:
    """One size for every trial, since Tune reuses a process only for the same request."""
    models = {spec.model_dump_json(): spec for spec in map(_main_model, trials)}
    pools = [plan_waves({name: spec}, {name: len(trials)}, capacity)[0][0] for name, spec in models.items()]
    cpus = max(_LEAST_CPUS, *(pool.cpus for pool in pools))
    return Pool("trial", cpus, max(pool.gpus for pool in pools), min(pool.replicas for pool in pools))


def _score(trials: Sequence[Trial], failures: Sequence[Any], files: Sequence[File], cache: str, say: Say) -> None:
    capacity = cluster.capacity()
    by_model: dict[str, list[int]] = {}
    for at, trial in enumerate(trials):
        if trial.pending:
            try:
                check_request("The trial", _main_model(trial), capacity)
                by_model.setdefault(_main_model(trial).model_dump_json(), []).append(at)
            except ColaError as error:
                trial.error = str(error)
    # A process keeps its model until a trial needs another, so each loads each model at most once.
    order = [at for group in by_model.values() for at in group]
    if not order:
        return

    def finished(number: int, outcome: Any) -> None:
        trial = trials[order[number]]
        if isinstance(outcome, ColaError):
            trial.error = str(outcome)
        else:
            trial.outcome = outcome
        result = trial.problem or f"{100 * np.nanmean(np.concatenate(outcome.scores)):.2f}"
        say(f"Trial {number + 1} of {len(order)}, {trial.name}: {result}")

    pool = trial_pool([trials[at] for at in order], capacity)
    tuner.run_on_tune(
        score_trial,
        [(trials[at].panels, failures[at]) for at in order],
        Data([file.questions for file in files], [file.dataset for file in files], cache),
        finished,
        resources={"CPU": pool.cpus, "GPU": pool.gpus},
        at_once=pool.replicas,
    )


def _main_model(trial: Trial) -> ModelSpec:
    """The largest model that the trial itself loads."""
    models = trial.panels[0].models
    return models.get(COORDINATOR) or models[MATCHER]


def _survivors(trials: Sequence[Trial]) -> list[Trial]:
    if survivors := [trial for trial in trials if not trial.problem]:
        return survivors
    raise ColaError(f"No trial succeeded. The first, {trials[0].name}, {trials[0].problem}")


def _splits(files: Sequence[File]) -> list[Split]:
    distinct = len({file.name for file in files}) == len(files)
    return [Split(file.name if distinct else file.location, file.dataset, file.questions) for file in files]


def _overlaps(files: Sequence[File], others: Sequence[File], consequence: str) -> list[str]:
    def digests(files: Sequence[File]) -> set[str]:
        return {one.digest for file in files for it in file.questions if not it.error for one in it.pictures}

    seen, names = digests(others), ", ".join(dict.fromkeys(other.name for other in others))
    counts = ((file.name, len(digests([file]) & seen)) for file in files)
    return [f"{name} shares {count:,} picture(s) with {names}, {consequence}." for name, count in counts if count]
