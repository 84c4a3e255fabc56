"""A bounded memory of what a model computed from each picture."""

import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from PIL.Image import Image

from colavision.inputs.images import load_image
from colavision.models.reuse import note_use
from colavision.records import Picture


class FeatureCache[Features]:
    """Decodes and encodes each distinct picture once, however many queries show it.

    `prepare` turns one image into tensors, and `encode` turns a list of those, on `device`, into a list of features.
    """

    def __init__(
        self,
        prepare: Callable[[Image], Any],
        encode: Callable[[list[Any]], Sequence[Features]],
        device: torch.device,
        capacity: int = 256,
    ) -> None:
        self._prepare, self._encode, self._capacity = prepare, encode, capacity
        self._device, self._on_cpu = device, device.type == "cpu"
        self._recent: OrderedDict[Any, Features] = OrderedDict()
        self._seconds: dict[Any, float] = {}
        self.encoded = 0

    def __call__(self, pictures: Sequence[Picture]) -> list[Features]:
        keys = [picture.digest or picture for picture in pictures]
        for key, picture in zip(keys, pictures, strict=True):
            note_use(picture.digest, self._seconds.get(key, 0.0))
        if missing := {key: picture for key, picture in zip(keys, pictures, strict=True) if key not in self._recent}:
            start = time.perf_counter()
            self._add(missing)
            self._seconds |= dict.fromkeys(missing, (time.perf_counter() - start) / len(missing))
        features = [self._recent[key] for key in keys]
        for key in keys:
            self._recent.move_to_end(key)
        while len(self._recent) > max(self._capacity, len(set(keys))):
            self._seconds.pop(self._recent.popitem(last=False)[0], None)
        return features

    def _add(self, pictures: dict[Any, Picture]) -> None:
        # A few pictures already fill a CPU's cores, and more would only spill out of its caches.
        step = 4 if self._on_cpu else 32
        order = list(pictures)
        with ThreadPoolExecutor(torch.get_num_threads() if self._on_cpu else 8) as threads:
            inputs = threads.map(self._inputs, pictures.values())
            if self._on_cpu:  # decoding beside the model would stall its threads
                inputs = iter(list(inputs))
            for start in range(0, len(order), step):
                batch = order[start : start + step]
                self._recent.update(zip(batch, self._encode([next(inputs) for _ in batch]), strict=True))
                self.encoded += len(batch)

    def _inputs(self, picture: Picture) -> Any:
        inputs = self._prepare(load_image(picture))
        # Joined and cast on the CPU, pixels would wait for the cores that are decoding the next pictures.
        return inputs if self._on_cpu else inputs.to(self._device)
