"""How much memory a model's weights need, learned without torch and without downloading them."""

import json
import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from colavision import storage
from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.models import hub

_SAFETENSORS = re.compile(r"model(?:-\d+-of-(\d+))?\.safetensors")
_PICKLES = re.compile(r"pytorch_model(?:-\d+-of-(\d+))?\.bin")


def weight_bytes(spec: ModelSpec) -> int | None:
    """The least that one replica's weights take, so precision `auto` counts as bf16. None if it cannot be learned."""
    if spec.traits.remote:
        return 0
    counts = [_parameters(name) for name in {spec.model, spec.caption_model} if name]
    return sum(count or 0 for count in counts) * (4 if spec.precision == "fp32" else 2) or None


def refuse_oversized(spec: ModelSpec, memory_bytes: float) -> None:
    """`memory_bytes` is the most that one replica can have: all the cards of one node, or else its RAM."""
    needed = weight_bytes(spec)
    if needed and needed > memory_bytes:
        halve = "precision=bf16, " if spec.precision == "fp32" and needed / 2 <= memory_bytes else ""
        raise SetupError(
            f"{spec.model.partition('@')[0]} needs {needed / 1e9:.1f} GB for its weights, and there is "
            f"{memory_bytes / 1e9:.1f} GB. Use {halve}a smaller model, a larger machine or an endpoint."
        )


def _parameters(name: str) -> int | None:
    if name.startswith(hub.TINY):
        return None
    try:
        return _count_in_folder(name) if storage.is_uri(name) or Path(name).is_absolute() else _count_on_hub(name)
    except Exception:  # loading meets the same fault, and explains it
        return None


def _count_in_folder(folder: str) -> int | None:
    """None unless all of the weights are there."""
    store, path = storage.filesystem(folder)
    sizes = {Path(file).name: store.size(file) for file in store.ls(path, detail=False) if store.isfile(file)}
    if "adapter_config.json" in sizes:
        return _parameters(_read_json(f"{folder}/adapter_config.json")["base_model_name_or_path"])
    config = _read_json(f"{folder}/config.json")
    if "quantization_config" in config:
        raise ColaError("Quantised weights have no fixed width.")
    if shards := _whole_set(sizes, _SAFETENSORS):
        return sum(_count_in_header(f"{folder}/{shard}") for shard in shards)
    return _count_in_pickles(sizes, config)


@cache
def _count_on_hub(name: str) -> int | None:
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    repository, revision = hub.split_revision(name)
    file = try_to_load_from_cache(repository, "config.json", revision=revision)
    file = file if isinstance(file, str) else hf_hub_download(repository, "config.json", revision=revision)
    if count := _count_in_folder(str(Path(file).parent)):
        return count
    listing = model_info(repository, revision=revision, files_metadata=True, timeout=10)
    if listing.safetensors:
        return listing.safetensors.total
    return _count_in_pickles({entry.rfilename: entry.size or 0 for entry in listing.siblings or ()}, _read_json(file))


def _count_in_header(location: str) -> int:
    with storage.reading(location) as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return sum(math.prod(tensor["shape"]) for key, tensor in header.items() if key != "__metadata__")


def _count_in_pickles(sizes: Mapping[str, int], config: Mapping[str, Any]) -> int | None:
    width = 2 if (config.get("dtype") or config.get("torch_dtype")) in ("float16", "bfloat16") else 4
    return sum(sizes[shard] for shard in _whole_set(sizes, _PICKLES)) // width or None


def _whole_set(sizes: Mapping[str, int], pattern: re.Pattern[str]) -> list[str]:
    """The files that match, unless an interrupted download left out some shards."""
    matches = [match for name in sizes if (match := pattern.fullmatch(name))]
    return [match[0] for match in matches if int(match[1] or 1) <= len(matches)]


def _read_json(location: str) -> dict[str, Any]:
    with storage.reading(location) as file:
        return json.load(file)
