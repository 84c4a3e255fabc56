"""Running a backlog on one Ray Data actor pool for each model."""

import logging
import math
import pickle
import queue
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import psutil
import pyarrow as pa
import ray
import ray.data

from actors import cluster
from actors.budget import Pool, check_request, plan_waves
from actors.workers import Feeder, Worker
from colavision.clues.backlog import Backlog
from colavision.clues.session import Computed
from colavision.config import ModelSpec
from colavision.config.models import KINDS
from colavision.errors import SetupError
from colavision.models import hub
from colavision.models.sizing import refuse_oversized

_MOST_BLOCKS = 4096  # Ray Data keeps a record of each on the driver
_PATIENCE_SECONDS = 10

logger = logging.getLogger("colavision")


def compute(models: Mapping[str, ModelSpec], backlog: Backlog) -> Iterator[Computed]:
    cluster.connect()
    capacity = cluster.capacity()
    for name, spec in models.items():  # those of later rounds too, so that a hopeless job stops now
        check_request(name, spec, capacity)
        for folder in hub.local_folders(spec):
            cluster.require_shared(folder, f"The folder of {name}")
    if len(ray.nodes()) == 1 and not capacity.autoscaling:
        _download_here([models[name] for name in backlog.batches])
    feeder = ray.remote(Feeder).options(**cluster.on_node(), max_restarts=-1, max_task_retries=-1).remote(backlog.path)
    try:
        for wave in plan_waves(models, {name: len(numbers) for name, numbers in backlog.batches.items()}, capacity):
            stages = {pool: _stage(pool, models[pool.name], backlog.batches[pool.name], feeder) for pool in wave}
            yield from _side_by_side(stages)
    finally:
        ray.kill(feeder)


def _download_here(specs: list[ModelSpec]) -> None:
    """Workers would download too, but with no progress to be seen."""
    for spec in specs:
        if spec.kind in KINDS and not spec.traits.remote:
            refuse_oversized(spec, psutil.virtual_memory().total)
            hub.download(spec.model)
            hub.download(spec.caption_model or "")


def _stage(pool: Pool, spec: ModelSpec, numbers: range, feeder: Any) -> ray.data.Dataset:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    step = math.ceil(len(numbers) / _MOST_BLOCKS)
    runs = [pa.table({"start": [start], "stop": [min(start + step, numbers.stop)]}) for start in numbers[::step]]
    dataset = ray.data.from_blocks(runs)  # no tasks to read them, which would need a CPU that the pool already holds
    context = dataset.context
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = 1  # a finished batch reaches the cache without waiting for others
    context.execution_no_progress_timeout_s = -1  # waiting for a node is not a fault
    context.actor_init_retry_on_errors = True
    return dataset.map_batches(
        Worker,
        fn_constructor_args=(spec, feeder),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=pool.replicas, initial_size=pool.replicas, max_tasks_in_flight_per_actor=2
        ),
        batch_size=1,
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
    )


def _side_by_side(stages: Mapping[Pool, ray.data.Dataset]) -> Iterator[Computed]:
    outcomes: queue.Queue[tuple[Pool, Any]] = queue.Queue(maxsize=16)
    stopped = threading.Event()

    def pump(pool: Pool, dataset: ray.data.Dataset) -> None:
        try:
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for outcome in block["outcome"].to_pylist():
                    outcomes.put((pool, pickle.loads(outcome)))
                    if stopped.is_set():
                        return
            outcomes.put((pool, None))
        except Exception as error:
            cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
            outcomes.put((pool, SetupError(f"The workers of {pool.name} failed: {cause[0]} A rerun resumes.")))

    for item in stages.items():
        threading.Thread(target=pump, args=item, daemon=True).start()
    running, silent = set(stages), set(stages)
    try:
        while running:
            try:
                pool, outcome = outcomes.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                silent -= _announce_waiting(silent)
                continue
            silent.discard(pool)
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is None:
                running.remove(pool)
            else:
                yield pool.name, outcome
    finally:
        stopped.set()
        for pool in running:
            if executor := stages[pool]._current_executor:
                executor.shutdown(force=True)


def _announce_waiting(pools: set[Pool]) -> set[Pool]:
    actors = ray._private.state.actors(job_id=ray._private.worker.global_worker.current_job_id).values()
    if not any(actor["State"] == "PENDING_CREATION" and not actor["Pid"] for actor in actors):
        return set()
    for pool in pools:
        logger.warning("%s is waiting for a node with %g CPUs and %g GPUs free.", pool.name, pool.cpus, pool.gpus)
    return pools
