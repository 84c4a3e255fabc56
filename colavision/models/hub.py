"""Finding a model's files and naming their exact version, without importing torch."""

import hashlib
import os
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
        from colavision.models.tiny import build_tiny

        return _made_once(name, lambda folder: build_tiny(*locate(name.removeprefix(TINY)), folder)), None
    if storage.is_uri(name):
        return _made_once(version(name), lambda folder: _download(name, folder)), None
    if _is_folder(name):
        return name, None
    repository, _, revision = name.partition("@")
    return repository, revision or None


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

    repository, revision = locate(name)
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


def _download(uri: str, folder: Path) -> None:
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
