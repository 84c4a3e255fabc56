"""From the arguments of `serve run`, or of a Serve config, to an application that is safe to start."""

import json
import os
import sys
from typing import Any

import click
import ray
from ray import serve
from ray.dashboard.modules.dashboard_sdk import parse_runtime_env_args
from ray.serve._private.constants import DEFAULT_HTTP_HOST, DEFAULT_HTTP_PORT
from ray.serve.context import _get_global_client

from actors import cluster
from colavision.config import load_config
from colavision.coordinator.panel import Panel
from colavision.errors import ColaError
from serve_apps.graph import bind_graph
from serve_apps.guards import KEY_VARIABLE, is_loopback, key_digest

# For a Ray that is started here, and so shares its cores with the models.
PRIVATE_RAY = {
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3",  # each wake-up stalls all of a model's threads
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",  # on a busy machine, Serve's own 5 s kill a proxy that is starting
}


class Mistake(click.ClickException):
    """`serve run` prints it as one line, and `serve status` shows it for a Serve config."""

    exit_code = 2


def launch(arguments: dict[str, Any]) -> serve.Application:
    """`config`, `coordinator`, `host` and `port` are taken out, and the rest are settings by dotted key."""
    try:
        return _launch(dict(arguments))
    except ColaError as error:
        raise Mistake(str(error)) from None


def _launch(arguments: dict[str, Any]) -> serve.Application:
    source, coordinator, host, port = (arguments.pop(name, None) for name in ("config", "coordinator", "host", "port"))
    overrides = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in arguments.items()
    ]
    config = load_config(source, overrides, coordinator)
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if port is not None and not (str(port).isdecimal() and 0 < int(port) < 65536):
        raise ColaError(f"port={port} is not a port. Give a number from 1 to 65535.")
    _require_key(host or DEFAULT_HTTP_HOST, key)  # before anything listens
    panel = Panel(config)
    _join_ray()
    if host or port:
        serve.start(http_options={"host": host or DEFAULT_HTTP_HOST or "127.0.0.1", "port": port or DEFAULT_HTTP_PORT})
    if running := _get_global_client(raise_if_no_controller_running=False):
        host, port = running.http_config.host, running.http_config.port
        _require_key(host, key)
    graph = bind_graph(panel, key_digest(key) if key else None)
    url = f"http://{host or DEFAULT_HTTP_HOST or '127.0.0.1'}:{port or DEFAULT_HTTP_PORT}"
    print(f"Config: {config.name}. Loading {', '.join(panel.models)} for {url}", file=sys.stderr)
    return graph


def _require_key(host: str | None, key: str) -> None:
    if host and not is_loopback(host) and not key:
        raise ColaError(f"Other machines can reach {host}, so it needs an API key. Set {KEY_VARIABLE}.")


def _join_ray() -> None:
    """The models' shares depend on the cluster, but `serve run` joins it only after it has built the application."""
    for name, value in PRIVATE_RAY.items():
        os.environ.setdefault(name, value)
    context = click.get_current_context(silent=True)
    flags = context.params if context else {}
    environment = parse_runtime_env_args(*map(flags.get, ("runtime_env", "runtime_env_json", "working_dir")))
    address, metrics_port = flags.get("address"), flags.get("metrics_export_port")
    if environment or metrics_port or address not in (None, os.environ.get("RAY_ADDRESS")):
        ray.init(address, runtime_env=environment, _metrics_export_port=metrics_port, ignore_reinit_error=True)
    cluster.connect()
