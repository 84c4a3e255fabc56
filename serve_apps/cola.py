"""`serve run serve_apps.cola:app [key=value]...`: a panel of experts and its coordinator."""

from typing import Any

from ray.serve import Application

from serve_apps.launch import launch


def app(arguments: dict[str, Any]) -> Application:
    return launch(arguments)
