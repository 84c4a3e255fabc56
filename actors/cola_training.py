"""Cola-FT's stages: prepare the examples, fit the coordinator, and calibrate and evaluate what was exported."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from actors import cluster
from actors.extraction import ray_session
from actors.training import fit, run_identity
from colavision.config import Config, load_config
from colavision.config.trained import write_record
from colavision.config.training import TrainSettings
from colavision.coordinator import calibration
from colavision.coordinator.panel import Panel
from colavision.records import Question
from colavision.reports.evaluation import write_evaluation
from colavision.training.cola import ColaRecipe, coordinator_of
from colavision.training.cola_examples import SCHEMA, ExampleMaker
from colavision.training.folder import History, RunFolder
from colavision.training.splits import Splits, write_splits

Say = Callable[[str], None]


class Prepared(NamedTuple):
    """It serves any config with the same panel, tokenizer, seed, validation share, subset and token limit."""

    splits: Splits  # `splits.held_out` holds the validation Questions
    longest_answer: int  # in tokens
    failed: int  # questions that were unreadable or too long


def claim_output(config: Config, out: str) -> RunFolder:
    """Refuse a wrong folder, config or cluster before any clue is extracted."""
    run = RunFolder(out)
    identity = run_identity(ColaRecipe(config), _settings(config))
    cluster.connect()
    cluster.require_shared(run.location, "The output folder")
    run.claim(identity)
    return run


def prepare(config: Config, questions: Iterable[Question], folder: str, cache: str | None, say: Say) -> Prepared:
    """Extract the clues that the cache lacks, and write the tokenised examples under `folder`."""
    panel, maker = Panel(config), ExampleMaker(ColaRecipe(config))
    briefings = ray_session(panel.models, cache).run(maker.labelled(questions), panel.briefing)
    splits = write_splits(maker.examples(briefings), SCHEMA, config.train, folder)
    for line in maker.summary():
        say(line)
    if splits.overlapping:
        say(f"Skipped {splits.overlapping:,} question(s) that share a picture with a held-out one.")
    say(f"{splits.examples:,} examples to train on, and {len(splits.held_out):,} held out by image.")
    return Prepared(splits, maker.longest_answer, maker.failed)


def fit_coordinator(
    config: Config, prepared: Prepared, out: str, say: Say, *, callbacks: Sequence[Any] = (), cpus: float | None = None
) -> History:
    """Leave in `out` a folder that `--coordinator` loads. See `actors.training.fit`."""
    coordinator = coordinator_of(config)
    if prepared.longest_answer > coordinator.answer_tokens:  # or a rationale would be cut off before its answer
        longer = coordinator.model_copy(update={"answer_tokens": prepared.longest_answer})
        config = config.model_copy(update={"coordinator": longer})
    train, validation = prepared.splits.train, prepared.splits.validation
    return fit(ColaRecipe(config), train, validation, _settings(config), out, callbacks=callbacks, cpus=cpus, say=say)


def calibrate_export(out: str, questions: Sequence[Question], cache: str | None, say: Say) -> None:
    """Refit the pool, in which the trained coordinator deserves another weight, on questions that it has not seen."""
    config = load_config(coordinator=out)
    if config.method != "pool":
        return
    if len(questions) < calibration.FEWEST:
        say(f"The pool keeps its weights: calibrating needs {calibration.FEWEST} held-out questions.")
        return
    panel = Panel(config)
    cases, _ = calibration.gather(panel, ray_session(panel.models, cache), questions)
    write_record(out, calibration.calibrate(config, cases))


def evaluate_export(out: str, questions: Sequence[Question], history: History, cache: str | None) -> dict[str, Any]:
    """Answer `questions` as `--coordinator OUT` does, and write the report into `out`."""
    config = load_config(coordinator=out)
    panel = Panel(config)
    session = ray_session(panel.models, cache)
    # All at once, before any file in the model's folder changes. `compare` puts a row's error in its prediction.
    results: list[Any] = list(session.run(questions, panel.compare))
    return write_evaluation(
        results, out, dataset=None, config=config, models=panel.models, usage=session.usage, training=history.curves
    )


def _settings(config: Config) -> TrainSettings:
    """A coordinator that is to run in fp32 trains in it, unless `train.precision` says otherwise."""
    if config.train.precision == "auto" and (coordinator_of(config).precision or config.precision) == "fp32":
        return config.train.model_copy(update={"precision": "fp32"})
    return config.train
