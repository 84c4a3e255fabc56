"""Finding a model's files and naming their exact version, without importing torch."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path

from colavision import storage
from colavision.config import ModelSpec
from colavision.errors import SetupError

TINY = "tiny:"  # `tiny:NAME` is NAME's architecture and tokenizer, shrunk, with random weights

# transformers would otherwise ask a web service to convert checkpoints that have no safetensors.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
# On a GPU it would also fetch and run unpinned code from the Hub, and so load no model offline.
os.environ.setdefault("USE_HUB_KERNELS", "NO")


def pin(spec: ModelSpec) -> ModelSpec:
    """`spec` with each Hugging Face name fixed to one commit, so that every worker loads the same weights."""
    if spec.traits.remote:
        return spec
    names = {field: getattr(spec, field) for field in ("model", "caption_model")}
    return spec.model_copy(update={field: _pin(name) for field, name in names.items() if name})


def version(name: str) -> str:
    """A string that changes whenever the weights behind the pinned `name` do."""
    if not _is_folder(name):
        return name
    store, path = storage.filesystem(name)
    files = sorted(store.glob(f"{path}/*", detail=True).items())
    stamps = [
        (file, info["size"], store.ukey(file) if storage.is_uri(name) else info["mtime"])
        for file, info in files
        if _is_part_of_model(Path(file))
    ]
    if not stamps:
        raise SetupError(f"The model folder {name} is missing or empty.")
    return f"{name}@{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}"


def locate(name: str) -> tuple[str, str | None]:
    """The name or local folder, and the revision, to give to `from_pretrained`."""
    if name.startswith(TINY):
        from colavision.models.tiny import build_random

        return _made_once(name, lambda folder: build_random(*locate(name.removeprefix(TINY)), folder)), None
    if storage.is_uri(name):
        return _made_once(version(name), lambda folder: _copy(name, folder)), None
    if _is_folder(name):
        return name, None
    # From a folder, transformers asks the Hub nothing. By name it asks a dozen times, which stalls a machine offline.
    return (folder, None) if (folder := _downloaded(name)) else split_revision(name)


def split_revision(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or None


def local_folders(spec: ModelSpec) -> list[str]:
    """Those that `spec` loads from. An endpoint's model may be named like a path, but is on its server."""
    names = () if spec.traits.remote else (spec.model, spec.caption_model)
    return [name for name in names if name and Path(name).is_absolute()]


def is_on_hub(name: str) -> bool:
    return bool(name) and not name.startswith(TINY) and not _is_folder(name)


def download(name: str) -> None:
    """Fetch what loading `name` needs, unless it is already here, with progress bars."""
    if not is_on_hub(name) or _downloaded(name):
        return
    from huggingface_hub import is_offline_mode, list_repo_files, snapshot_download
    from huggingface_hub.utils import enable_progress_bars

    if is_offline_mode():
        return
    repository, revision = split_revision(name)
    enable_progress_bars()
    try:
        files = _needed(list_repo_files(repository, revision=revision))
        folder = snapshot_download(repository, revision=revision, allow_patterns=files)
    except Exception as error:  # the HTTP client's errors share no base with the Hub's
        raise SetupError(f"Cannot download {repository}: {str(error).strip().splitlines()[0]}") from error
    with storage.replacing(_receipt(name)) as receipt:
        receipt.write(json.dumps([folder, files]).encode())


def _needed(files: list[str]) -> list[str]:
    """Repositories hold their weights in several formats."""
    weights = [file for file in files if re.fullmatch(r"(\d+_\w+/)?(adapter_)?model[-\w]*\.safetensors", file)]
    weights = weights or [file for file in files if re.fullmatch(r"(\d+_\w+/)?pytorch_model[-\w]*\.bin", file)]
    return weights + [file for file in files if re.fullmatch(r"(\d+_\w+/)?[^/]+\.(json|txt|model|jinja)", file)]


def _receipt(name: str) -> Path:
    return storage.home() / "downloads" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"


def _downloaded(name: str) -> str | None:
    if not _receipt(name).is_file():
        return None
    folder, files = json.loads(_receipt(name).read_bytes())
    return folder if all(Path(folder, file).exists() for file in files) else None


def _is_part_of_model(file: Path) -> bool:
    """A trained folder also holds its report and calibration, which change while the weights do not."""
    return file.suffix in (".safetensors", ".bin", ".pt", ".model", ".txt", ".jinja", ".json") and file.name not in (
        "report.json",
        "colavision.json",
    )


def _is_folder(name: str) -> bool:
    return storage.is_uri(name) or Path(name).is_absolute()


@cache
def _pin(name: str) -> str:
    if name.startswith(TINY):
        return TINY + _pin(name.removeprefix(TINY))
    if _is_folder(name):
        return name
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision = split_revision(name)
    try:
        # The copy on disk wins, so that runs work offline and a moved branch never outdates the clue cache.
        file = try_to_load_from_cache(repository, "config.json", revision=revision)
        file = file if isinstance(file, str) else hf_hub_download(repository, "config.json", revision=revision)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"{name} is not a folder, and Hugging Face did not provide it ({type(error).__name__}). "
            "Check the name, your network and, for a gated model, HF_TOKEN."
        ) from error
    return f"{repository}@{Path(file).parent.name}"


def _copy(uri: str, folder: Path) -> None:
    store, path = storage.filesystem(uri)
    for file in store.ls(path, detail=True):
        if file["type"] == "file":
            store.get_file(file["name"], str(folder / Path(file["name"]).name))


def _made_once(key: str, make: Callable[[Path], None]) -> str:
    """A folder that appears whole, even when several workers ask at once."""
    folder = storage.home() / "models" / hashlib.sha256(key.encode()).hexdigest()[:16]
    if not folder.is_dir():
        partial = folder.with_name(uuid.uuid4().hex)
        partial.mkdir(parents=True)
        try:
            make(partial)
            partial.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return str(folder)
