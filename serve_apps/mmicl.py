"""`serve run serve_apps.mmicl:app [key=value]...`: one model that reads several images, video and exemplars."""

from typing import Any

from ray.serve import Application

from serve_apps.launch import launch


def app(arguments: dict[str, Any]) -> Application:
    return launch({"config": "mmicl-cpu", **arguments})
