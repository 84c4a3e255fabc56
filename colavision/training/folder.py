"""A run's output folder, on a disk or behind a URI. The model goes at its top, and the rest under `training/`."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from colavision import storage
from colavision.errors import ColaError

FORMAT = 1
PROGRESS = "progress.json"  # in each checkpoint
_LOADABLE = ("config.json", "adapter_config.json")  # no loader accepts a folder without one, so they arrive last


@dataclass
class History:
    loss: list[list[float]] = field(default_factory=list)  # [step, mean training loss since the last entry]
    validation: list[list[float]] = field(default_factory=list)  # [step, loss]; step 0 is the untrained model
    likelihood: list[list[float]] = field(default_factory=list)  # [step, mean of exp(-loss) over the validation rows]
    best_step: int = 0  # the exported one: the highest likelihood or, with no validation, the last
    step: int = 0
    examples: int = 0  # trained on so far, repeats included
    seconds: float = 0.0  # spent in training steps
    plan: dict[str, Any] = field(default_factory=dict)  # the fields of `plan.Plan`

    @property
    def curves(self) -> dict[str, list[list[float]]]:
        return {"loss": self.loss, "validation": self.validation}


class RunFolder:
    def __init__(self, location: storage.Location) -> None:
        self.location = storage.absolute(location).rstrip("/")
        self.work = f"{self.location}/training"
        self.data = f"{self.work}/data"
        self.checkpoints = f"{self.work}/checkpoints"
        self.best = f"{self.work}/best.pt"
        self._claim = f"{self.work}/run.json"
        self._history = f"{self.work}/history.json"

    def claim(self, identity: dict[str, Any]) -> None:
        """Take an empty folder, or one whose progress was made with the same `identity`. Refuse any other."""
        identity = json.loads(json.dumps(identity))
        store, path = storage.filesystem(self.location)
        store.invalidate_cache()
        claim = self._read(self._claim)
        if claim is None and store.exists(path) and (store.isfile(path) or store.find(path)):
            raise ColaError(f"{self.location} already holds other files. Choose a new or empty folder for --out.")
        if claim is None or not (self.finished() or self._has_checkpoint()):
            self.discard_checkpoints()
            self._write(self._claim, {"identity": identity})
            return
        for key, value in identity.items():
            if (before := claim["identity"].get(key)) != value:
                raise ColaError(
                    f"{self.location} holds a run with {key} = {before}, but this one has {value}. "
                    "Restore that to resume it, or choose another --out."
                )

    def finished(self) -> History | None:
        record = self._read(self._history)
        return History(**record["history"]) if record else None

    def finish(self, exported: Path, history: History) -> None:
        files = [file for file in exported.rglob("*") if file.is_file()]
        for file in sorted(files, key=lambda file: file.name in _LOADABLE):
            _upload(file, f"{self.location}/{file.relative_to(exported).as_posix()}")
        self._write(self._history, {"history": asdict(history)})

    def discard_checkpoints(self) -> None:
        store, work = storage.filesystem(self.work)
        store.invalidate_cache()
        for path in store.ls(work, detail=False) if store.isdir(work) else []:
            if path.endswith(("/checkpoints", "/best.pt", ".partial")):
                store.rm(path, recursive=True)

    def write_tensorboard(self, history: History) -> None:
        """Written whole each time, since object stores cannot append and a resumed run must not repeat steps."""
        from tensorboardX import SummaryWriter

        with TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                curves = {"loss/training": history.loss, "loss/validation": history.validation}
                for tag, curve in (curves | {"likelihood/validation": history.likelihood}).items():
                    for step, value in curve:
                        writer.add_scalar(tag, value, step)
            _upload(next(Path(scratch).iterdir()), f"{self.work}/tensorboard/events.out.tfevents.0.colavision")

    def _has_checkpoint(self) -> bool:
        store, path = storage.filesystem(self.checkpoints)
        return any(file.endswith(f"/{PROGRESS}") for file in store.find(path))

    def _read(self, location: str) -> dict[str, Any] | None:
        store, path = storage.filesystem(location)
        store.invalidate_cache()
        if not store.isfile(path):
            return None
        try:
            record = json.loads(store.cat_file(path))
            version = record["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise ColaError(f"{location} is damaged. Choose another --out.") from error
        if version != FORMAT:
            raise ColaError(f"{location} has format {version}, and this release reads {FORMAT}. Choose another --out.")
        return record

    def _write(self, location: str, record: dict[str, Any]) -> None:
        with storage.replacing(location) as file:
            file.write(json.dumps({"format": FORMAT, **record}).encode())


def _upload(source: Path, location: str) -> None:
    with source.open("rb") as original, storage.replacing(location) as copy:
        shutil.copyfileobj(original, copy, 2**24)
