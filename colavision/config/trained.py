"""The record that a trained coordinator keeps of the panel that it learned from."""

import json
from typing import Any

from colavision import storage
from colavision.config.models import PLACEMENT
from colavision.config.panel import Config
from colavision.errors import ColaError

RECORD = "colavision.json"
FORMAT = 1
_NOT_RECORDED = {"shots", "exemplars", "exemplars_dataset", "exemplars_images", "swap", "serve"}
ADOPTED = ("pool",)  # fitted to these weights, so it replaces that of any other config


def write_record(folder: storage.Location, config: Config) -> None:
    tree = config.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_RECORDED)
    with storage.replacing(f"{folder}/{RECORD}") as file:
        file.write(json.dumps({"format": FORMAT, "config": tree}, indent=1).encode())


def read_record(folder: str) -> dict[str, Any] | None:
    """The recorded settings, or None for a model that ColaVision did not train."""
    store, path = storage.filesystem(f"{folder}/{RECORD}")
    if not store.isfile(path):
        return None
    try:
        record = json.loads(store.cat_file(path))
        version, tree = record["format"], record["config"]
    except (ValueError, KeyError, TypeError) as error:
        raise ColaError(f"{folder}/{RECORD} is damaged. Copy the folder again.") from error
    if version != FORMAT:
        raise ColaError(f"{folder} has format {version}, and this release reads format {FORMAT}. Upgrade ColaVision.")
    return tree


def check_panel(config: Config) -> None:
    """A coordinator learns the habits of its experts, so with others it would quietly do worse."""
    if config.coordinator is None or (record := read_record(config.coordinator.model)) is None:
        return
    then, now = learned_settings(Config.model_validate(record)), learned_settings(config)
    for key in then:
        if then[key] != now.get(key):
            raise ColaError(
                f"{config.coordinator.model} was trained with {key} = {then[key]}, but this run has {now.get(key)}. "
                "Give it as --coordinator without --config to use its own settings, or train it again."
            )


def learned_settings(config: Config) -> dict[str, Any]:
    settings: dict[str, Any] = {"experts": list(config.experts)}
    for name, spec in config.experts.items():
        settings |= {f"experts.{name}.{key}": value for key, value in spec if key not in {*PLACEMENT, "precision"}}
    return settings | {f"template.{key}": value for key, value in config.template}
