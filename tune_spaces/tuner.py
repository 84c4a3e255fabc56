"""Running one function over a list of jobs, in order, as Ray Tune trials."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray._private.state import actors, state
from ray.core.generated.gcs_pb2 import PlacementGroupTableData
from ray.util.placement_group import PlacementGroup

from colavision.errors import ColaError

_OUTCOME = "outcome"
_RETRIES = 1  # after a trial's process or node dies
_ENVIRONMENT = dict.fromkeys(
    (
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS",  # the sweep writes its own report
        "TUNE_DISABLE_SIGINT_HANDLER",  # or an interrupted sweep would pass for a finished one
        "TUNE_DISABLE_STRICT_METRIC_CHECKING",  # a trial's last result is not a loss
    ),
    "1",
)


class _Janitor(tune.Callback):
    """Frees what a stopped or dead trial's training workers had reserved, or the next trial would wait for ever.

    Ray Train's own cleaner asks the dashboard, so it does nothing on a cluster that has none.
    """

    due = 0.0

    def on_step_begin(self, iteration: int, trials: list, **info: Any) -> None:
        if time.monotonic() < self.due:
            return
        self.due, job = time.monotonic() + 2, ray.get_runtime_context().get_job_id()
        table = state._connect_and_get_accessor().get_placement_group_table()
        for group in map(PlacementGroupTableData.FromString, table):
            creator = ray.ActorID(group.creator_actor_id)
            held = group.creator_job_id.hex() == job and group.state != group.REMOVED and not creator.is_nil()
            if held and actors(creator.hex()).get("State") == "DEAD":
                ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


def run_on_tune(
    function: Callable[[Any, Any], Any],
    jobs: Sequence[Any],
    shared: Any,
    finished: Callable[[int, Any], None],
    *,
    resources: dict[str, float],
    at_once: int,
    scheduler: Any = None,
) -> None:
    """Call `finished` with each job's number and `function(job, shared)`, as each ends.

    A job that failed gives a ColaError instead, and one that `scheduler` stopped gives the last metrics it reported.
    """

    def trial(config: dict[str, int], jobs: Sequence[Any], shared: Any) -> dict[str, Any]:
        # Returned, since Tune answers an exception by discarding the process, and the models in it.
        try:
            return {_OUTCOME: [function(jobs[config["job"]], shared)]}
        except Exception as error:
            cause = str(error) if isinstance(error, ColaError) else f"{type(error).__name__}: {error}"
            return {_OUTCOME: [ColaError(cause)]}

    class Relay(tune.Callback):
        def __init__(self, finished: Callable[[int, Any], None]) -> None:
            self.finished = finished

        def __getstate__(self) -> dict[str, Any]:
            return {}  # Tune saves its settings, and has no use for the whole sweep behind `finished`

        def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
            self.finished(trial.config["job"], trial.last_result.get(_OUTCOME, [trial.last_result])[0])

        def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
            self.finished(trial.config["job"], ColaError("The trial's process died, perhaps for lack of memory."))

    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    # Trials save no checkpoints through Tune, so no other node needs to see this folder.
    with (
        tempfile.TemporaryDirectory(prefix="colavision-") as folder,
        patch.dict(os.environ, _ENVIRONMENT),
        redirect_stdout(None),  # even when told to be silent, Tune prints a banner among the results
    ):
        tune.Tuner(
            tune.with_resources(tune.with_parameters(trial, jobs=jobs, shared=shared), resources),
            param_space={"job": tune.grid_search(list(range(len(jobs))))},
            # A stopped trial's process has to end, since that is what ends its training workers.
            tune_config=tune.TuneConfig(max_concurrent_trials=at_once, scheduler=scheduler, reuse_actors=not scheduler),
            run_config=tune.RunConfig(
                storage_path=folder,
                verbose=0,
                callbacks=[Relay(finished), _Janitor()],
                failure_config=tune.FailureConfig(_RETRIES),
            ),
        ).fit()
