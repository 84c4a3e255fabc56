"""One training process's view of the run, and how the processes agree with each other."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

from colavision.errors import ColaError
from colavision.training.recipe import Row


@dataclass
class Worker:
    """What the loop needs from whatever runs it. The defaults suit one process with no Ray."""

    read: Callable[[], Iterable[Row]]  # all the training rows, in the same order on every call and every worker
    examples: int
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    resume: Path | None = None  # a checkpoint, with every worker's part
    keep: Callable[[Path, int], None] = lambda folder, step: None  # stores this worker's part of a checkpoint
    report: Callable[[dict[str, float]], None] = lambda metrics: None  # called on every worker after an evaluation
    say: Callable[[str], None] = lambda message: None  # called on the first worker

    def join(self) -> tuple[int, int]:
        """This worker's rank, and the number of workers."""
        # DeepSpeed picks its device when it is imported, which transformers may do as soon as a model is built.
        os.environ["DS_ACCELERATOR"] = self.device.type
        if not dist.is_initialized():
            os.environ.setdefault("LOCAL_RANK", "0")
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        return dist.get_rank(), dist.get_world_size()

    def memory(self) -> float:
        """Bytes for each worker: the least that any has, so that all make the same plan."""
        if self.device.type == "cuda":
            own = torch.cuda.get_device_properties(self.device).total_memory
        else:
            own = psutil.virtual_memory().total / int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        return min(gather(own))

    def total(self, *values: float) -> list[float]:
        """Each value, summed over the workers."""
        sums = torch.tensor(values, dtype=torch.float64, device=self.device)
        dist.all_reduce(sums)
        return sums.tolist()


def gather(value: object) -> list:
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


@contextmanager
def together() -> Iterator[None]:
    """A ColaError on one worker is raised on all, which would otherwise wait for it for ever."""
    failure = None
    try:
        yield
    except ColaError as error:
        failure = error
    if failure := next(filter(None, gather(failure)), None):
        raise failure
