"""The Serve graph: an ingress, and one deployment for each of the panel's models."""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path

import ray
from fastapi import FastAPI, HTTPException
from ray import serve
from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from actors import cluster
from colavision.config import ModelSpec
from colavision.coordinator.panel import Panel
from colavision.errors import SetupError
from colavision.models import hub
from colavision.records import Call
from serve_apps.api import make_api
from serve_apps.batching import Batcher, Outcome
from serve_apps.driver import Driver
from serve_apps.placement import Placement, place
from serve_apps.warmup import warmup_calls

_SPARE_REQUESTS = 64  # beyond `max_pending`, for probes, the page and the requests that are being refused
_PING_SECONDS = 5
_STUCK_SECONDS = 600


@serve.deployment(max_constructor_retry_count=2, health_check_period_s=5)
class ModelReplica:
    async def __init__(self, spec: ModelSpec, placement: Placement, warmup: list[Call], timeout: float) -> None:  # type: ignore[misc]
        os.environ["OMP_NUM_THREADS"] = str(placement.threads)  # Ray would give a part of a CPU one thread
        session = Path(ray._private.worker.global_worker.node.get_session_dir_path())
        spec = spec.model_copy(update={"gpus": placement.gpus})
        self._batcher = Batcher(spec, session if placement.takes_turns else None)
        self._patience = max(_STUCK_SECONDS, 2 * timeout)
        await self._batcher.start(warmup)

    async def __call__(self, calls: Mapping[str, Call]) -> Outcome:
        return await self._batcher(calls)

    async def check_health(self) -> None:
        since = self._batcher.busy_since
        if since is not None and time.monotonic() - since > self._patience:
            raise RuntimeError(f"One batch has taken more than {self._patience:g} s.")


class ModelClient:
    def __init__(self, name: str, handle: DeploymentHandle) -> None:
        self._name, self._handle = name, handle

    async def __call__(self, calls: Mapping[str, Call]) -> Outcome:
        response = self._handle.remote(calls)
        try:
            return await response
        except asyncio.CancelledError:
            response.cancel()
            raise
        except RayTaskError as error:
            raise SetupError(f"{self._name}: {error.cause}") from error
        except (RayError, RayServeException) as error:
            message = f"{self._name} stopped before it answered, and is being restarted. Try again."
            raise HTTPException(503, message, {"Retry-After": "10"}) from error

    async def is_ready(self) -> bool:
        """A replica takes requests only once it has answered its warm-up."""
        response = self._handle.check_health.remote()
        try:
            async with asyncio.timeout(_PING_SECONDS):
                await response
        except TimeoutError, RayError, RayServeException:
            response.cancel()
            return False
        return True


@serve.deployment(name="ingress", ray_actor_options={"num_cpus": 0}, backpressure_config={"retry_after_s": 5})
@serve.ingress()
class Ingress:
    def __init__(self, panel: Panel, handles: dict[str, DeploymentHandle], key_digest: bytes | None) -> None:
        clients = {name: ModelClient(name, handle) for name, handle in handles.items()}
        probes = {name: client.is_ready for name, client in clients.items()}
        self._api = make_api(Driver(panel, clients), probes, key_digest)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api


def bind_graph(panel: Panel, key_digest: bytes | None) -> serve.Application:
    settings = panel.config.serve
    _check_files(panel)
    placements, warmups = place(panel.models, cluster.capacity()), warmup_calls(panel)
    # Only the ingress refuses work: whatever it has accepted finds room at every model.
    room = {"max_ongoing_requests": settings.max_pending + _SPARE_REQUESTS}
    draining = {"graceful_shutdown_timeout_s": settings.timeout, "graceful_shutdown_wait_loop_s": 0.5}
    models = {}
    for name, spec in panel.models.items():
        placement = placements[name]
        models[name] = ModelReplica.options(  # type: ignore[attr-defined]
            name=name.replace("#", "-"),
            ray_actor_options={"num_cpus": placement.cpus, "num_gpus": placement.gpus},
            autoscaling_config={
                "min_replicas": 1,
                "max_replicas": placement.max_replicas,
                "target_ongoing_requests": max(1, min(spec.batch_size, settings.max_pending) // 2),
            },
            logging_config={"enable_access_log": False},
            **room,
            **draining,
        ).bind(spec, placement, warmups[name], settings.timeout)
    ingress = Ingress.options(max_queued_requests=4 * _SPARE_REQUESTS, **room, **draining)  # type: ignore[attr-defined]
    return ingress.bind(panel, models, key_digest)


def _check_files(panel: Panel) -> None:
    """A replica would meet these faults too, but would report them in pages of traceback."""
    for name, spec in panel.models.items():
        for folder in hub.local_folders(spec):
            hub.version(folder)
            cluster.require_shared(folder, f"The folder of {name}")
    if panel.config.shots and panel.config.exemplars:
        cluster.require_shared(panel.config.exemplars, "The exemplars file")
