"""What MMICL's frozen layers make of each picture, computed once for a whole run."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from colavision import storage
from colavision.models.features import FeatureCache
from colavision.records import Picture


class FeatureStore:
    """One file for each picture, in a folder that all workers, epochs and restarts share.

    On a disk it leaves half of the space that was free; pictures past that are encoded each time.
    """

    def __init__(
        self, folder: str, prepare: Callable[[Image], Tensor], encode: Callable[[Tensor], Tensor], device: torch.device
    ) -> None:
        self._folder = folder
        self._store, self._path = storage.filesystem(folder)
        self._compute = FeatureCache(prepare, lambda pixels: list(encode(torch.stack(pixels)).cpu()), device, 0)
        self._reserve = None
        if not storage.is_uri(folder):
            Path(folder).mkdir(parents=True, exist_ok=True)
            self._reserve = shutil.disk_usage(folder).free / 2

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Picture]) -> Tensor:
        distinct = {_name(picture): picture for picture in pictures}
        found = self._read(list(distinct))
        if missing := [name for name in distinct if name not in found]:
            found.update(zip(missing, self._compute([distinct[name] for name in missing]), strict=True))
            if self._reserve is None or shutil.disk_usage(self._folder).free > self._reserve:
                for name in missing:
                    with storage.replacing(f"{self._folder}/{name}") as file:
                        file.write(save({"features": found[name].contiguous()}))
        return torch.stack([found[_name(picture)] for picture in pictures])

    def _read(self, names: list[str]) -> dict[str, Tensor]:
        paths = [f"{self._path}/{name}" for name in names]
        contents = self._store.cat_ranges(paths, None, None, on_error="return")  # at once, on an object store
        found = {}
        for name, content in zip(names, contents, strict=True):
            with suppress(SafetensorError):  # a node that lost power can leave an empty file
                if isinstance(content, bytes):
                    found[name] = load(content)["features"]
        return found


def _name(picture: Picture) -> str:
    return hashlib.sha256(picture.digest.encode()).hexdigest()[:32]
