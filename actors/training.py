"""The training loop as Ray Train workers, fed by Ray Data."""

import hashlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

import pyarrow as pa
import ray
import ray.data
import ray.train
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.torch import TorchTrainer, get_device
from ray.util.queue import Queue

from actors import cluster
from colavision import storage
from colavision.config.training import ADJUSTABLE, TrainSettings
from colavision.errors import ColaError, SetupError
from colavision.training.batches import open_parquet, parquet_tables
from colavision.training.folder import History, RunFolder
from colavision.training.recipe import Recipe, Row

_READER_CPUS = 0.05  # left free beside each worker, or Ray Data would never be scheduled
_CPUS_PER_GPU = 4
_EXAMPLES_PER_NEW_GPU = 10_000


class Layout(NamedTuple):
    workers: int
    gpu: bool
    cpus: float  # for each worker


def fit(
    recipe: Recipe,
    data: str,
    validation: str | None,
    settings: TrainSettings,
    out: storage.Location,
    *,
    callbacks: Sequence[Any] = (),
    cpus: float | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> History:
    """Train `recipe`, export its best weights to the folder or URI `out`, and return the loss history.

    `data` and `validation` are Parquet files, or folders of them, that every node can read. Rows are shuffled only
    within windows of a few thousand, so write them in random order; `training.splits.write_splits` does. To keep them
    inside `out`, claim it first: `run = RunFolder(out); run.claim(run_identity(...))`, then write under `run.data`.

    A second call resumes the run, or returns at once if it has finished. It refuses another recipe, settings or data.

    `callbacks` are Ray Train's. Each evaluation reports `step`, `loss` and `validation_loss`; each checkpoint reports
    `step` alone. `cpus` is what all the workers and their readers may reserve; by default, the largest node's.
    """
    if settings.tuning and settings.tuning not in recipe.learning_rates:
        raise ColaError(f"This model offers train.tuning {' or '.join(recipe.learning_rates)}, not {settings.tuning}.")
    data = storage.absolute(data)
    validation = storage.absolute(validation) if validation and open_parquet(validation).count_rows() else None
    if not (examples := open_parquet(data).count_rows()):
        raise ColaError(f"{data} holds no examples to train on.")
    run = RunFolder(out)
    cluster.connect()
    cluster.require_shared(run.location, "The output folder")
    for location in filter(None, (data, validation)):
        cluster.require_shared(location, "The training data")
    capacity = cluster.capacity()
    reserved = capacity.training_gpus
    layout = lay_out(settings, capacity._replace(gpus=reserved or capacity.gpus), examples, cpus)
    fixed = {"train.workers": layout.workers, "the examples' checksum": _checksum(data, validation)}
    run.claim(run_identity(recipe, settings) | fixed)

    if not run.finished():
        if layout.gpu and ray.available_resources().get("GPU", 0) < layout.workers:
            say(f"Waiting for {layout.workers} free GPU(s); a node that is scaling up takes some minutes.")
        # Ray would give each worker as many threads as whole CPUs, rounded down.
        threads = int(os.environ.get("OMP_NUM_THREADS") or max(1, round(layout.cpus)))
        store, path = storage.filesystem(run.work)
        with _relayed(say) as messages:
            trainer = TorchTrainer(
                lambda: _work(recipe, examples, validation, settings, run, threads, messages),
                datasets={"train": _dataset(data)},
                dataset_config=ray.train.DataConfig([], ray.data.ExecutionOptions(preserve_order=True)),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=layout.workers,
                    use_gpu=layout.gpu,
                    resources_per_worker={"CPU": layout.cpus}
                    | ({cluster.TRAINING: 1} if layout.gpu and reserved else {}),
                ),
                run_config=ray.train.RunConfig(
                    name=run.checkpoints.rpartition("/")[2],
                    storage_path=path,
                    storage_filesystem=PyFileSystem(FSSpecHandler(store)) if storage.is_uri(run.work) else None,
                    checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                    failure_config=ray.train.FailureConfig(settings.max_failures, controller_failure_limit=3),
                    callbacks=list(callbacks),
                ),
            )
            _run(trainer)
    if not (history := run.finished()):
        raise SetupError("Training was interrupted. Run the same command to resume.")
    run.discard_checkpoints()
    return history


def run_identity(recipe: Recipe, settings: TrainSettings) -> dict[str, Any]:
    """What `RunFolder.claim` can check before the data exists."""
    fixed = settings.model_dump(exclude={*ADJUSTABLE, "workers"})
    return recipe.identity | {f"train.{key}": value for key, value in fixed.items()}


def lay_out(settings: TrainSettings, capacity: cluster.Capacity, examples: int, cpus: float | None = None) -> Layout:
    """One worker for each GPU or, with none, one worker that has the largest node's CPUs."""
    gpu = settings.device == "gpu" or (settings.device == "auto" and capacity.gpus >= 1)
    useful = settings.batch_size or 16
    if capacity.autoscaling and settings.zero_stage != 3:  # a short run is not worth starting many nodes for
        useful = min(useful, examples // _EXAMPLES_PER_NEW_GPU)
    workers = settings.workers or (max(1, min(int(capacity.gpus), useful)) if gpu else 1)
    if gpu and workers > capacity.gpus and not capacity.autoscaling:
        raise ColaError(
            f"Training needs {workers} GPU(s), but the cluster has {capacity.gpus:g}. "
            "Lower train.workers, or set train.device=cpu."
        )
    if gpu:
        share = min(_CPUS_PER_GPU, capacity.largest_node_cpus / max(1, capacity.largest_node_gpus) / 2) or 1
    else:
        share = min(capacity.largest_node_cpus, capacity.cpus / workers) or 1
        if workers > 1 and capacity.cpus > capacity.largest_node_cpus:
            share /= 2  # or a node's remainder could be too small for the last worker
    if cpus is not None:
        share = min(share, cpus / workers)
    return Layout(workers, gpu, max(round(share - _READER_CPUS, 2), 0.01))


def _run(trainer: TorchTrainer) -> None:
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        refusal = trainer.fit().return_value
    except SystemExit:  # Ray Train answers Ctrl-C by exiting with status 0
        raise KeyboardInterrupt from None
    except ray.train.TrainingFailedError as error:
        raise SetupError(
            f"Training stopped: {str(error).strip().splitlines()[-1]}\nRun the same command to resume. If "
            "memory ran out, add --set train.micro_batch_size=1 --set train.gradient_checkpointing=true."
        ) from error
    finally:
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)
    if refusal:
        raise refusal


def _work(
    recipe: Recipe,
    examples: int,
    validation: str | None,
    settings: TrainSettings,
    run: RunFolder,
    threads: int,
    messages: Queue,
) -> ColaError | None:
    """A user's mistake is returned, since Ray Train would answer an exception by trying again."""
    from colavision.training.loop import train
    from colavision.training.workers import Worker

    torch.set_num_threads(threads)
    shard = ray.train.get_dataset_shard("train")

    def read() -> Iterator[Row]:
        for table in shard.iter_batches(batch_size=256, batch_format="pyarrow"):
            yield from table.to_pylist()

    def keep(folder: Path, step: int) -> None:
        ray.train.report({"step": step}, ray.train.Checkpoint.from_directory(folder))

    checkpoint = ray.train.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as folder:
        resume = Path(folder) if folder else None
        worker = Worker(read, examples, get_device(), resume, keep, ray.train.report, messages.put)
        try:
            train(recipe, validation, settings, run, worker)
        except ColaError as error:
            return error
    return None


def _dataset(location: str) -> ray.data.Dataset:
    """Not `read_parquet`, whose listing step waits for a whole CPU, and so for ever beside the workers."""

    def read(_: object) -> Iterator[pa.Table]:
        yield from parquet_tables(location)

    dataset = ray.data.from_blocks([pa.table({"location": [location]})])
    context = dataset.context
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = 2**23
    context.execution_no_progress_timeout_s = -1  # one window of rows can take hours to train on
    return dataset.map_batches(read, batch_size=None, num_cpus=_READER_CPUS / 2)


def _checksum(*locations: str | None) -> str:
    digest = hashlib.sha256()
    for location in filter(None, locations):
        store, _ = storage.filesystem(location)
        for path in sorted(open_parquet(location).files):
            with store.open(path, "rb") as file:
                while block := file.read(2**22):
                    digest.update(block)
    return digest.hexdigest()[:16]


@contextmanager
def _relayed(say: Callable[[str], None]) -> Iterator[Queue]:
    """A queue whose messages the driver says, since workers' own output stays in Ray's logs."""
    messages = Queue(actor_options=cluster.on_node())

    def relay() -> None:
        for message in iter(messages.get, None):
            say(message)

    thread = Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield messages
    finally:
        messages.put(None)
        thread.join()
        messages.shutdown()
