"""From a preset or YAML file, a coordinator and `key=value` overrides to one checked Config."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from colavision import storage
from colavision.config import trained
from colavision.config.panel import Config
from colavision.errors import ColaError

PRESETS = Path(__file__).parent.parent / "presets"
PATHS = ("exemplars", "exemplars_images")  # the settings that always name a file or folder


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def default_preset() -> str:
    """A cluster's head has no GPU to find, so COLAVISION_CONFIG can name the default instead."""
    has_gpu = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode == 0
    return os.environ.get("COLAVISION_CONFIG") or ("default-gpu" if has_gpu else "default-cpu")


def load_config(
    source: storage.Location | None = None,
    overrides: Iterable[str] | Mapping[str, Any] = (),
    coordinator: storage.Location | None = None,
) -> Config:
    """`overrides` are `a.b=value` strings, or values by dotted key. A trained coordinator brings its own panel."""
    tree = _read(str(source or default_preset()))
    if coordinator is not None:
        record = trained.read_record(str(coordinator))
        if record is not None:
            tree = merge(tree, {key: record[key] for key in trained.ADOPTED if key in record}) if source else record
        tree = merge(tree, {"coordinator": {"model": str(coordinator)}})
        tree["coordinator"].setdefault("kind", "language")
    for key, value in overrides.items() if isinstance(overrides, Mapping) else map(parse_override, overrides):
        for part in reversed(key.split(".")):
            value = {part: value}
        tree = merge(tree, value)
    config = _validate(_anchor_paths(tree, "."), str(source or "the settings"))
    trained.check_panel(config)
    return config


def merge(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping):
            merged[key] = merge(merged[key] if isinstance(merged.get(key), dict) else {}, value)
        elif value is None:
            merged.pop(key, None)  # null removes an expert, or restores a default
        else:
            merged[key] = value
    return merged


def config_yaml(config: Config) -> str:
    """A file that `--config` accepts."""
    return yaml.safe_dump(config.model_dump(mode="json", exclude_defaults=True), sort_keys=False, allow_unicode=True)


def read_mapping(location: str, expected: str) -> dict[str, Any]:
    with storage.reading(location) as file:
        try:
            tree = yaml.safe_load(file)
        except yaml.YAMLError as error:
            raise ColaError(f"{location} is not valid YAML: {error}") from error
    if not isinstance(tree, dict):
        raise ColaError(f"{location} must hold {expected}.")
    return tree


def _read(source: str, seen: tuple[str, ...] = ()) -> dict[str, Any]:
    if source in preset_names():
        location = str(PRESETS / f"{source}.yaml")
    elif source.lower().endswith((".yaml", ".yml", ".json")):
        location = storage.absolute(source, storage.parent(seen[-1]) if seen else ".")
    else:
        raise ColaError(f"{source!r} is neither a YAML file nor a preset. Presets: {', '.join(preset_names())}.")
    if location in seen:
        raise ColaError(f"{location} extends itself.")
    tree = read_mapping(location, "settings as `key: value` lines")
    tree = _anchor_paths({"name": Path(location).stem, **tree}, storage.parent(location))
    base = tree.pop("extends", None)
    return merge(_read(str(base), (*seen, location)) if base else {}, tree)


def _anchor_paths(tree: dict[str, Any], folder: str) -> dict[str, Any]:
    """Workers run in other folders, so paths are made absolute where they are written."""
    anchored = {}
    for key, value in tree.items():
        if isinstance(value, dict) and key != "options":
            value = _anchor_paths(value, folder)
        elif isinstance(value, str) and value and key in (*PATHS, "model", "caption_model"):
            path = storage.absolute(value, folder)
            if key in PATHS or value.startswith((".", "~")) or Path(path).is_dir():
                value = path
        anchored[key] = value
    return anchored


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ColaError(f"The setting {text!r} needs the form key=value, such as shots=2.")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError as error:
        raise ColaError(f"The value in {text!r} is not valid YAML. Put it in quotes.") from error


def _validate(tree: dict[str, Any], source: str) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            cause = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
            key = ".".join(map(str, problem["loc"]))
            problems.append(f"{key}: {cause}".removeprefix(": ").replace("Value error, ", ""))
        raise ColaError(f"In {source}: {'; '.join(problems)}.") from None
